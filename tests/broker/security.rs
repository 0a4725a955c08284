//! A broker with TLS, logins and ACLs. The test's own clients use its plain listener, where all is allowed.

use std::collections::BTreeSet;
use std::process::Command;

use rcgen::{CertifiedKey, KeyPair, generate_simple_self_signed};
use tempfile::TempDir;

use crate::{BY_SEVERITY, FETCHERS, RULES, produce, steady, topic};
use testkit::acl;
use testkit::audit::audit;
use testkit::broker::{self, free_ports, wait_for};
use testkit::cluster::Cluster;
use testkit::job::{self, Job, Process};

const PASSWORD: &str = "s3cr3t-Xq7";

const SCRAM: &str = "security.protocol = 'sasl_ssl', ssl.ca.location = '${KEYS}/broker.crt', \
                     sasl.mechanism = 'SCRAM-SHA-512', sasl.username = 'root', sasl.password = '${PASSWORD}'";

const MUTUAL: &str = "security.protocol = 'ssl', ssl.ca.location = '${KEYS}/broker.crt', \
                      ssl.certificate.location = '${KEYS}/client.crt', ssl.key.pem = '${file:client.key}'";

struct Secured {
    keys: TempDir,
    client: CertifiedKey<KeyPair>,
    /// The listeners with SASL, and with client certificates.
    ports: [u16; 2],
    topic: String,
    _cluster: Cluster,
}

impl Secured {
    fn start() -> Self {
        let (keys, ports) = (TempDir::new().unwrap(), free_ports());
        let [server, client] = ["127.0.0.1", "client"].map(|name| generate_simple_self_signed([name.into()]).unwrap());
        let write = |name, text: String| std::fs::write(keys.path().join(name), text).unwrap();
        write("broker.pem", server.signing_key.serialize_pem() + &server.cert.pem());
        write("broker.crt", server.cert.pem());
        write("client.crt", client.cert.pem());
        let (folder, [sasl, mutual], module) = (keys.path().display(), ports, "org.apache.kafka.common.security");
        let settings = format!(
            "listeners={{listeners}},SASL_SSL://127.0.0.1:{sasl},SSL://127.0.0.1:{mutual}
             listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL
             ssl.keystore.type=PEM
             ssl.keystore.location={folder}/broker.pem
             ssl.truststore.type=PEM
             ssl.truststore.location={folder}/client.crt
             listener.name.ssl.ssl.client.auth=required
             sasl.enabled.mechanisms=SCRAM-SHA-512,PLAIN,OAUTHBEARER
             listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config={module}.scram.ScramLoginModule required;
             listener.name.sasl_ssl.plain.sasl.jaas.config={module}.plain.PlainLoginModule required \
                 user_root=\"{PASSWORD}\" user_batches=\"{PASSWORD}\" user_librdkafka=\"{PASSWORD}\";
             listener.name.sasl_ssl.oauthbearer.sasl.jaas.config={module}.oauthbearer.OAuthBearerLoginModule required \
                 unsecuredLoginStringClaim_sub=\"root\";
             authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
             super.users=User:ANONYMOUS;User:root;User:CN=rcgen self signed cert"
        );
        let user = format!("SCRAM-SHA-512=[name=root,password={PASSWORD}]");
        let (_cluster, topic) = (Cluster::start::<1>(&settings, &["--add-scram", &user]), topic(2));
        produce(&topic, steady(2, 0..3));
        Self { keys, client, ports, topic, _cluster }
    }

    fn job(&self, properties: &str, more: &str) -> Job {
        let job = Job::new(&self.topic, &format!("{BY_SEVERITY}kafka.properties = {{ {properties} }}\n{more}"));
        job.add_file("client.key", &self.client.signing_key.serialize_pem());
        job.add_file("password", &format!("{PASSWORD}\r\n"));
        job
    }

    fn command(&self, job: &Job, listener: usize, words: &[&str]) -> Command {
        let mut command = job.command(words);
        command.env("BROKERS", format!("127.0.0.1:{}", self.ports[listener]));
        command.env("KEYS", self.keys.path()).env("PASSWORD", PASSWORD);
        command
    }

    /// With all the logging there is.
    fn counts_right(&self, listener: usize, properties: &str, fetcher: &str) {
        // librdkafka's own log takes a property, which only librdkafka knows.
        let (is_librdkafka, debug) = (fetcher == "librdkafka", ", debug = 'conf,security,broker'");
        let properties = format!("{properties}{}", if is_librdkafka { debug } else { "" });
        let job = self.job(&properties, &format!("runtime.fetcher = '{fetcher}'"));
        let mut run = Process::start(self.command(&job, listener, &["run", "--drain"]).env("DSLASH_LOG", "trace"));
        run.succeed();
        let log = run.log();
        assert_eq!(
            ["security.protocol", "fetching with librdkafka"].map(|words| log.contains(words)),
            [is_librdkafka; 2]
        );
        assert!(!log.contains(PASSWORD) && !log.contains("PRIVATE"));
        assert_eq!(audit(RULES, &job::input(&self.topic), &job.output()).counted, 300);
    }
}

#[test]
fn a_secured_cluster() {
    let secured = Secured::start();
    each_kind_of_login_works(&secured);
    #[cfg(feature = "oidc")]
    a_token_comes_from_a_provider(&secured);
    each_refused_connection_gives_one_message(&secured);
    FETCHERS.into_iter().for_each(|fetcher| each_missing_acl_is_named_until_the_job_works(&secured, fetcher));
}

fn each_kind_of_login_works(secured: &Secured) {
    let plain = SCRAM.replace("SCRAM-SHA-512", "PLAIN").replace("${PASSWORD}", "${file:password}");
    let trusting =
        SCRAM.replace("ssl.ca.location = '${KEYS}/broker.crt'", "enable.ssl.certificate.verification = false");
    for fetcher in FETCHERS {
        for (listener, properties) in [(0, SCRAM), (0, &plain), (0, &trusting), (1, MUTUAL)] {
            secured.counts_right(listener, properties, fetcher);
        }
    }
    let mut analyze = job::dslash();
    analyze.args(["analyze", "--topic", &secured.topic, "--brokers", &format!("127.0.0.1:{}", secured.ports[0])]);
    let properties = SCRAM.replace("${KEYS}", secured.keys.path().to_str().unwrap()).replace([' ', '\''], "");
    analyze.args(properties.split(',').flat_map(|property| ["-X", property])).env("PASSWORD", PASSWORD);
    Process::start(&mut analyze).succeed();
}

#[cfg(feature = "oidc")]
fn a_token_comes_from_a_provider(secured: &Secured) {
    use base64::Engine;
    use serde_json::json;

    let now = broker::now() / 1_000;
    let parts = [json!({"alg": "none"}), json!({"sub": "root", "iat": now - 1, "exp": now + 3_600})];
    let [header, claims] = parts.map(|part| base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(part.to_string()));
    let provider = testkit::registry::Registry::start(None);
    let login = base64::engine::general_purpose::STANDARD.encode(format!("dslash:{PASSWORD}"));
    provider.contents().authorization = Some(format!("Basic {login}"));
    provider.contents().answers.insert("/token".into(), json!({"access_token": format!("{header}.{claims}.")}));
    let properties = format!(
        "security.protocol = 'sasl_ssl', ssl.ca.location = '${{KEYS}}/broker.crt', sasl.mechanism = 'OAUTHBEARER', \
         sasl.oauthbearer = {{ method = 'oidc', client.id = 'dslash', client.secret = '${{PASSWORD}}', \
         token.endpoint.url = '{}/token' }}",
        provider.url
    );
    secured.counts_right(0, &properties, "librdkafka");
}

fn each_refused_connection_gives_one_message(secured: &Secured) {
    let cases = [
        (0, SCRAM.replace("${PASSWORD}", "${PASSWORD}!"), "the broker refused the login"),
        (0, SCRAM.replace("broker.crt", "client.crt"), "the broker's certificate is not trusted"),
        (0, SCRAM.replace("512", "256"), "does not offer this SASL mechanism"),
        (1, MUTUAL.split(", ssl.cert").next().unwrap().into(), "the broker wants a client certificate"),
    ];
    let jobs = cases.each_ref().map(|(_, properties, _)| secured.job(properties, "runtime.instance = 'a'"));
    let runs: Vec<_> = cases
        .iter()
        .zip(&jobs)
        .map(|(case, job)| Process::start(&mut secured.command(job, case.0, &["run"])))
        .collect();
    for (mut run, (.., said)) in runs.into_iter().zip(cases) {
        assert_eq!(run.status(), Some(1));
        let log = run.log();
        let lines: Vec<_> = log.lines().filter(|line| !line.contains("serving http")).collect();
        assert!(lines.len() == 1 && lines[0].contains(said) && !log.contains(PASSWORD));
        println!("{}", lines[0]);
    }
}

fn each_missing_acl_is_named_until_the_job_works(secured: &Secured, fetcher: &str) {
    let guest = SCRAM.replace("SCRAM-SHA-512", "PLAIN").replace("root", fetcher);
    // Each fetcher has a user of its own, who starts with no rights.
    let job = secured
        .job(&guest, &format!("runtime.instance = 'a'\nruntime.fetcher = '{fetcher}'\nwindow.idle_after = '1s'"));
    let mut granted = BTreeSet::new();
    let mut grant_what_is_named = |log: &str| {
        let named = log.split("needs the ACL ").skip(1).filter_map(|rest| Some(rest.split_once(['\n', ';'])?.0));
        named.filter(|&acl| granted.insert(acl.to_owned())).for_each(|acl| acl::grant(fetcher, acl));
    };
    produce(&secured.topic, [(0, b"a dead letter".to_vec())]);
    let run = Process::start(&mut secured.command(&job, 0, &["run"]));
    broker::wait_long_for("the rows", 3 * broker::PATIENCE, || {
        grant_what_is_named(&run.log());
        (run.metric("dslash_rows_total") == 9.0).then_some(())
    });
    assert!(["/metrics", "/readyz", "/status", "/"].iter().all(|path| !run.get(path).1.contains(PASSWORD)));
    run.stop();
    assert_eq!(audit(RULES, &job::input(&secured.topic), &job.output()).counted, 300);
    for words in [&["check", "--connect"][..], &["reset", "--yes"]] {
        wait_for("the command to be allowed", || {
            let mut run = Process::start(&mut secured.command(&job, 0, words));
            let status = run.status();
            grant_what_is_named(&run.log());
            (status == Some(0)).then_some(())
        });
    }
    // Describe is named first, and comes with each of the others. These are those of `docs/security.md`.
    let least = granted.iter().filter(|acl| !acl.starts_with("Describe"));
    let least: BTreeSet<_> =
        least.map(|acl| acl.replace(&job.name, "job").replace(&secured.topic, "in").replace('`', "")).collect();
    let documented = [
        ("Create on topic", "job job-dead job-ledger job-partials"),
        ("Delete on group", "job job-merge"),
        ("Delete on topic", "job-partials"),
        ("Read on group", "job job-merge"),
        ("Read on topic", "in job-partials"),
        ("Write on topic", "job job-dead job-ledger job-partials"),
        ("Write on transactional id", "job:a job-merge:a"),
    ];
    let each = |(acl, names): (&'static str, &'static str)| names.split(' ').map(move |name| format!("{acl} {name}"));
    assert_eq!(least, documented.into_iter().flat_map(each).collect());
    // Only a reset deletes a group.
    let mut to_run = least.iter().filter(|acl| !acl.starts_with("Delete on group"));
    assert_eq!(to_run.find(|acl| !the_manuals_commands_allow(acl)), None);
}

/// They are for a job `errors` that reads `logs`, and whose other topics start with `errors-`.
fn the_manuals_commands_allow(acl: &str) -> bool {
    let (operation, resource) = acl.split_once(" on ").unwrap();
    let (kind, name) = resource.rsplit_once(' ').unwrap();
    let name = if name == "in" { "logs".into() } else { name.replace("job", "errors-") };
    include_str!("../../docs/security.md").lines().filter_map(|line| line.strip_prefix("$allow")).any(|command| {
        let flags = Vec::from_iter(command.split(" --").filter_map(|flag| flag.split_once(' ')));
        let is_prefix = flags.contains(&("resource-pattern-type", "prefixed"));
        let covers = |given: &str| if is_prefix { name.starts_with(given) } else { name == given };
        flags.contains(&("operation", operation))
            && flags.iter().any(|&(flag, given)| flag == kind.replace(' ', "-") && covers(given))
    })
}
