//! Framed input and Avro output, with a stand-in registry. `tests/interop` has a real one, and Confluent's clients.

use std::collections::BTreeSet;
use std::sync::Arc;

use apache_avro::Schema;
use apache_avro::reader::datum::GenericDatumReader;
use openssl::pkey::PKey;
use rcgen::{BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rdkafka::Message;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rustls::server::WebPkiClientVerifier;
use serde_json::{Value, json};

use crate::{produce, topic};
use testkit::audit::int;
use testkit::broker::{self, PATIENCE, wait_for};
use testkit::job::{Job, Process};
use testkit::registry::Registry;

fn record_of(fields: Value) -> String {
    json!({"type": "record", "name": "Event", "fields": fields}).to_string()
}

fn with_schema_7(tls: Option<rustls::ServerConfig>) -> Registry {
    let registry = Registry::start(tls);
    registry.add("/schemas/ids/7", json!({"schema": record_of(json!([{"name": "k", "type": "string"}]))}));
    registry
}

fn settings(registry: &Registry, more: &str) -> String {
    format!(
        "input.format = 'avro'\ninput.registry.url = '{}'\nwindow.size = '3650d'\naggregate.group_by = ['k']\n{more}",
        registry.url
    )
}

const A: &[u8] = b"\0\0\0\0\x07\x02a";

fn send(topic: &str, values: &[&[u8]]) {
    produce(topic, values.iter().map(|value| (0, value.to_vec())));
}

fn counts(rows: &[Value]) -> Value {
    rows.iter().map(|row| json!([row["key"]["k"], row["seen"]])).collect()
}

#[test]
fn each_broken_frame_is_a_dead_letter_with_its_own_detail() {
    let (topic, registry) = (topic(1), with_schema_7(None));
    send(&topic, &[A, b"\x02a", b"\0\0\0", b"\0\0\0\0\x63\x02a"]);
    let output = Job::new(&topic, &settings(&registry, "")).drain();
    assert_eq!(counts(&output.rows), json!([["a", 1]]));
    assert_eq!(output.dead_letters.len(), 3);
    for (letter, detail) in
        output.dead_letters.iter().zip(["magic byte is 0x02", "too short", "no schema with the id 99"])
    {
        assert!(letter["reason"] == "malformed" && letter["detail"].as_str().unwrap().contains(detail), "{letter}");
    }
}

#[test]
fn a_registry_that_is_down_pauses_the_job_and_a_new_schema_needs_no_restart() {
    let (topic, registry) = (topic(1), with_schema_7(None));
    let job = Job::new(&topic, &settings(&registry, "overload = { latency_target = '500ms', backfill = false }"));
    let run = job.start().ready();
    send(&topic, &[A]);
    wait_for("the first record", || (run.counted() == 1.0).then_some(()));

    let inner = json!({"type": "enum", "name": "x.Key", "symbols": ["a", "b"]}).to_string();
    registry.add("/subjects/x%2Fkey/versions/2", json!({"schema": inner}));
    let newer = record_of(json!([{"name": "n", "type": "long"}, {"name": "k", "type": ["null", "x.Key"]}]));
    registry.add(
        "/schemas/ids/8",
        json!({"schema": newer, "references": [{"name": "x.Key", "subject": "x/key", "version": 2}]}),
    );
    for (status, cause) in [(0, "schema registry at"), (503, "status 503"), (404, "check `url`"), (401, "`password`")] {
        registry.contents().failing = Some(status);
        send(&topic, &[&b"\0\0\0\0\x08\x54\x02\x02"[..], A].repeat(500));
        wait_for(cause, || Some(run.get("/readyz")).filter(|(status, body)| *status == 503 && body.contains(cause)));
    }
    assert_eq!(run.counted(), 1.0);
    registry.contents().failing = None;
    wait_for("the rest", || (run.counted() == 4_001.0).then_some(()));
    run.ready().stop();
    let output = job.drain();
    assert_eq!((counts(&output.rows), output.dead_letters.len()), (json!([["a", 2_001], ["b", 2_000]]), 0));
}

#[test]
fn one_id_is_read_in_the_context_of_each_topics_subject_and_so_are_its_references() {
    let (topics, registry) = ([1; 3].map(topic), with_schema_7(None));
    let [staged, unlisted, forbidden] = &topics;
    let symbols =
        |symbol: &str| json!({"schema": json!({"type": "enum", "name": "K", "symbols": [symbol]}).to_string()});
    registry.add("/subjects/key/versions/1", symbols("default"));
    registry.add("/subjects/%3A.staging%3Akey/versions/1", symbols("staged"));
    let in_context = json!({
        "subject": format!(":.staging:{staged}-value"),
        "schema": record_of(json!([{"name": "k", "type": "K"}])),
        "references": [{"name": "K", "subject": "key", "version": 1}],
    });
    registry.add(&format!("/schemas/ids/7?subject={staged}-value"), in_context);
    registry.add(&format!("/schemas/ids/7?subject={forbidden}-value"), json!({"error_code": 40301}));
    // The empty string in the default context, and the first symbol in the other.
    topics.iter().for_each(|topic| send(topic, &[&b"\0\0\0\0\x07\0"[..]; 2]));

    let job = Job::new(&format!("{staged}', '{unlisted}', '{forbidden}"), &settings(&registry, ""));
    let mut rows = job.drain().rows;
    rows.sort_by_key(|row| row["key"].to_string());
    assert_eq!(counts(&rows), json!([["", 4], ["staged", 2]]));

    registry.contents().answers.remove("/schemas/ids/7");
    let job = Job::new(staged, &settings(&registry, ""));
    let mut check = Process::start(&mut job.command(&["check", "--connect"]));
    check.succeed();
    assert!(check.log().contains("sampled 2") && !check.log().contains("cannot be read"), "{}", check.log());
}

const GUID: &str = "/schemas/guids/61616161-6161-6161-6161-616161616161";
const BY_GUID: &[u8] = b"\x01aaaaaaaaaaaaaaaa";

/// Each record is its schema's header, and its value.
fn send_with_headers(topic: &str, records: &[(&[u8], Option<&[u8]>)]) {
    let producer: BaseProducer = broker::config().set("enable.idempotence", "true").create().unwrap();
    for &(frame, payload) in records {
        let headers = OwnedHeaders::new().insert(Header { key: "__value_schema_id", value: Some(frame) });
        producer.send(BaseRecord::<(), _> { payload, ..BaseRecord::to(topic).headers(headers) }).unwrap();
    }
    producer.flush(PATIENCE).unwrap();
}

#[test]
fn avro_may_name_its_schema_in_a_header_even_if_its_data_looks_framed() {
    let (topic, registry) = (topic(1), with_schema_7(None));
    let numbers = ["a", "b", "c", "d", "e", "f"].map(|name| json!({"name": name, "type": "long"}));
    let fields = numbers.into_iter().chain([json!({"name": "k", "type": "string"})]).collect();
    registry.add(GUID, json!({"schema": record_of(fields)}));
    send(&topic, &[A]);
    send_with_headers(
        &topic,
        &[
            (BY_GUID, Some(b"\0\0\0\0\x07\x02\x02b")),
            (BY_GUID, Some(b"\0\0\0\0\0\0\x02b")),
            (b"\0\0\0\0\x07", Some(b"\x02a")),
            (BY_GUID, Some(A)),
            (b"\x01bbbbbbbbbbbbbbbb", Some(b"\x02a")),
            (b"\x01short", Some(b"\x02a")),
        ],
    );
    let output = Job::new(&topic, &settings(&registry, "")).drain();
    assert_eq!(counts(&output.rows), json!([["a", 3], ["b", 2]]));
    let details: Vec<_> = output.dead_letters.iter().map(|letter| letter["detail"].as_str().unwrap()).collect();
    assert_eq!(details.len(), 2);
    assert!(details[0].contains("no schema with the GUID 62626262-") && details[1].contains("`__value_schema_id`"));
}

#[test]
fn protobuf_from_connect_may_name_its_message_in_a_header_and_have_no_bytes() {
    let (topic, registry) = (topic(1), Registry::start(None));
    let text = r#"syntax = "proto3";
        message Envelope {
            map<string, string> labels = 1;
            message Value { string k = 1 [(confluent.field_meta) = { params: [{ key: "a", value: "b" }] }]; }
        }"#;
    registry.add(GUID, json!({"schemaType": "PROTOBUF", "schema": text}));
    let nested = [BY_GUID, b"\x04\0\0"].concat();
    send_with_headers(&topic, &[(&nested, Some(b"\x0a\x01a")), (&nested, Some(b"")), (&nested, None)]);
    let output = Job::new(&topic, &settings(&registry, "").replace("'avro'", "'protobuf'")).drain();
    assert_eq!((counts(&output.rows), output.dead_letters.len()), (json!([["", 1], ["a", 1]]), 0));
}

#[test]
fn a_token_serves_the_input_and_the_output_and_is_never_shown() {
    let (topic, input, output) = (topic(1), with_schema_7(None), Registry::start(None));
    input.contents().authorization = Some("Bearer s3cr3t.in".into());
    output.contents().authorization = Some("Bearer s3cr3t.out".into());
    send(&topic, &[A]);
    let tokens = format!(
        "input.registry.token = '${{TOKEN}}'\noutput.format = 'avro'
         output.registry = {{ url = '{}', token = '${{file:token}}' }}",
        output.url
    );
    let job = Job::new(&topic, &settings(&input, &tokens));
    job.add_file("token", "s3cr3t.out\n");
    for (token, words, status, said) in [
        ("s3cr3t.old", ["check", "--connect"], 1, "or `token`"),
        ("Bearer s3cr3t.in", ["check", "--connect"], 2, "the token alone"),
        ("s3cr3t.in", ["run", "--drain"], 0, ""),
    ] {
        let mut process = Process::start(job.command(&words).env("TOKEN", token));
        let (got, log) = (process.status(), process.log());
        assert!(got == Some(status) && log.contains(said) && !log.contains("s3cr3t"), "{log}");
    }
    assert_eq!(counts(&read_avro(&job.name, &output, None)), json!([["a", 1]]));
}

/// A server that shows `chain`, and lets in only `client`.
#[expect(deprecated, reason = "ring builds in a fraction of aws-lc's time")]
fn tls(chain: &[&Certificate], key: &KeyPair, client: &Certificate) -> rustls::ServerConfig {
    let (provider, mut clients) = (Arc::new(rustls::crypto::ring::default_provider()), rustls::RootCertStore::empty());
    clients.add(client.der().clone()).unwrap();
    let verifier = WebPkiClientVerifier::builder_with_provider(clients.into(), provider.clone()).build().unwrap();
    let tls = rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let (chain, key) = (chain.iter().map(|it| it.der().clone()).collect(), key.serialize_der().try_into().unwrap());
    tls.with_client_cert_verifier(verifier).with_single_cert(chain, key).unwrap()
}

#[test]
fn any_authority_of_a_chain_is_trusted_only_for_its_host_and_a_key_may_be_in_either_form() {
    let authority = |name: &str| {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        (params, KeyPair::generate().unwrap())
    };
    let [root, middle, other] = ["root", "middle", "other"].map(authority);
    let [root, other] = [root, other].map(|(params, key)| CertifiedIssuer::self_signed(params, key).unwrap());
    let middle = CertifiedIssuer::signed_by(middle.0, middle.1, &root).unwrap();
    let client = rcgen::generate_simple_self_signed(["client".into()]).unwrap();
    let pkcs8 = client.signing_key.serialize_pem().into_bytes();
    let sec1 = PKey::private_key_from_pem(&pkcs8).and_then(|key| key.ec_key()?.private_key_to_pem()).unwrap();
    let probe = |host: &str, trusted: String, key: &[u8]| {
        let server_key = KeyPair::generate().unwrap();
        let server = CertificateParams::new([host.into()]).unwrap().signed_by(&server_key, &middle).unwrap();
        let url = Registry::start(Some(tls(&[&server, middle.as_ref()], &server_key, &client.cert))).url;
        let (authorities, identity) = (Some(trusted.into()), Some((client.cert.pem().into(), key.into())));
        let settings = dslash::plan::Registry { url, login: None, authorities, identity };
        dslash::registry::Client::new(&settings).and_then(|client| client.probe()).map_err(|error| error.to_string())
    };
    assert_eq!(probe("127.0.0.1", root.pem(), &pkcs8), Ok(()));
    assert_eq!(probe("127.0.0.1", middle.pem(), &sec1), Ok(()));
    for (host, trusted, key, said) in [
        ("127.0.0.1", other.pem(), &pkcs8[..], "certificate is not trusted"),
        ("127.0.0.2", root.pem(), &pkcs8, "mismatch"),
        ("127.0.0.1", "no PEM".into(), &pkcs8, "has no certificate"),
        ("127.0.0.1", root.pem(), b"no PEM", "TLS files"),
    ] {
        let error = probe(host, trusted, key).unwrap_err();
        assert!(error.contains(said), "{error}");
    }
}

#[test]
fn a_registry_may_need_a_login_and_certificates_and_no_secret_is_shown() {
    let [server, client] =
        ["127.0.0.1", "client"].map(|name| rcgen::generate_simple_self_signed([name.into()]).unwrap());
    let (topic, registry) = (topic(1), with_schema_7(Some(tls(&[&server.cert], &server.signing_key, &client.cert))));
    registry.contents().authorization = Some("Basic bWU6czNjcjN0QA==".into());
    send(&topic, &[A]);

    let job = Job::new(&topic, "");
    [("ca", server.cert.pem()), ("cert", client.cert.pem()), ("key", client.signing_key.serialize_pem())]
        .iter()
        .for_each(|(name, pem)| job.add_file(name, pem));
    let check = |login: &str, files: &[&str]| {
        let files: String = files.iter().map(|name| format!("input.registry.{name}_file = '{name}'\n")).collect();
        job.rewrite(
            &settings(&registry, &files).replace("https://", &format!("https://{login}@")).replace("['k']", "['K']"),
        );
        let mut check = Process::start(&mut job.command(&["check", "--connect"]));
        (check.status().unwrap(), check.log())
    };
    for (login, files, status, said) in [
        ("me:s3cr3t%40", &["cert", "key"][..], 1, "certificate"),
        ("me:s3cr3t%40", &["ca"], 1, "schema registry at https://127.0.0.1"),
        ("me:s3cr3t", &["ca", "cert", "key"], 1, "status 401"),
        ("me:s3cr3t%40", &["ca", "cert", "key"], 0, "field `K` is in none of the 1 sampled records; did you mean `k`?"),
    ] {
        let (got, log) = check(login, files);
        assert!(got == status && log.contains(said) && !log.contains("s3cr3t"), "{log}");
    }
    let login = "input.registry.username = 'me'\ninput.registry.password = 's3cr3t@'\n";
    job.rewrite(&settings(
        &registry,
        &["ca", "cert", "key"]
            .iter()
            .fold(login.to_owned(), |all, it| all + &format!("input.registry.{it}_file = '{it}'\n")),
    ));
    assert_eq!(counts(&job.drain().rows), json!([["a", 1]]));
}

/// A topic of Avro as JSON, by the schema of each message's frame, or by `bare`.
pub fn read_avro(topic: &str, registry: &Registry, bare: Option<&str>) -> Vec<Value> {
    let mut rows = Vec::new();
    broker::scan(topic, |message| {
        let (frame, mut data) = message.payload().unwrap().split_at(if bare.is_some() { 0 } else { 5 });
        let registered =
            || registry.contents().answers[&format!("/schemas/ids/{}", frame[4])]["schema"].as_str().unwrap().into();
        let schema = Schema::parse_str(&bare.map_or_else(registered, String::from)).unwrap();
        rows.push(
            GenericDatumReader::builder(&schema).build().unwrap().read_value(&mut data).unwrap().try_into().unwrap(),
        );
        assert!(data.is_empty());
    });
    rows
}

/// Joins the ranges that follow each other with one fate. Where a run cuts them depends on when its batches fall due.
fn join_ranges(ledger: Vec<Value>) -> Vec<Value> {
    let (mut ranges, windows): (Vec<_>, Vec<_>) = ledger.into_iter().partition(|row| row["type"] == "range");
    ranges.dedup_by(|next, first| {
        let joins =
            ["topic", "partition", "fate"].iter().all(|it| next[it] == first[it]) && next["from"] == first["to"];
        if joins {
            first["to"] = next["to"].clone();
            for fate in ["counted", "filtered", "late", "rejected", "empty"] {
                first[fate] = (int(first, fate) + int(next, fate)).into();
            }
        }
        joins
    });
    [ranges, windows].concat()
}

#[test]
fn avro_output_says_all_that_json_output_does() {
    let (topic, registry) = (topic(1), Registry::start(None));
    let keys = [json!(null), json!(true), json!(-7), json!(0.5), json!("é\"\n"), json!("a"), json!("b"), json!("c")];
    let records = keys.iter().zip(0..).map(|(key, ts)| json!({"k": key, "v": ts, "ts": ts})).chain([json!({"ts": 20})]);
    produce(&topic, records.map(|record| (0, record.to_string().into_bytes())));
    let settings = "input.time.field = 'ts'\nwindow.size = '10s'\naggregate = { group_by = ['k'], max_groups = 7, \
                    top = { n = 9, by = 'n' }, values = { n = 'count()', mean = 'mean(v)' } }\n";
    let json = Job::new(&topic, settings).drain();
    let essence = |rows: &[Value]| -> BTreeSet<String> {
        let plain = |(name, value): (&String, &Value)| match value.as_str().map(str::parse::<jiff::Timestamp>) {
            _ if ["job", "epoch", "latency_ms"].contains(&name.as_str()) => None,
            _ if [json!(null), json!(false), json!({})].contains(value) => None,
            Some(Ok(time)) => Some((name.clone(), time.as_millisecond().into())),
            _ => Some((name.clone(), value.clone())),
        };
        rows.iter()
            .map(|row| row.as_object().unwrap().iter().filter_map(plain).collect::<Value>().to_string())
            .collect()
    };
    assert!(json.rows.iter().any(|row| row["overflow"] == true && int(row, "seen") == 1));
    for framed in [true, false] {
        let url = if framed { format!("output.registry.url = '{}'", registry.url) } else { String::new() };
        let job = Job::new(&topic, &format!("{settings}output.format = 'avro'\n{url}"));
        Process::start(&mut job.command(&["run", "--drain"])).succeed();
        let read =
            |suffix: &str, schema| read_avro(&format!("{}{suffix}", job.name), &registry, (!framed).then_some(schema));
        assert_eq!(essence(&read("", dslash::output::ROW_SCHEMA)), essence(&json.rows));
        let ledger = join_ranges(read("-ledger", dslash::output::LEDGER_SCHEMA));
        assert_eq!(essence(&ledger), essence(&join_ranges(json.ledger.clone())));
        assert_eq!(["from", "to", "counted"].map(|field| int(&ledger[0], field)), [0, 9, 9]);
    }
}

#[test]
fn avro_output_keeps_every_digit_of_a_wide_key() {
    let (topic, registry, id) = (topic(1), Registry::start(None), u128::MAX.to_string());
    produce(&topic, [(0, format!("{{\"k\":{id}}}").into_bytes())]);
    let job = Job::new(&topic, &settings(&registry, "output.format = 'avro'").replacen("'avro'", "'json'", 1));
    Process::start(&mut job.command(&["run", "--drain"])).succeed();
    assert_eq!(counts(&read_avro(&job.name, &registry, None)), json!([[id, 1]]));
}

#[test]
fn a_subject_that_has_another_schema_is_found_by_the_check_as_by_the_run() {
    let registry = with_schema_7(None);
    let job = Job::new(&topic(1), &settings(&registry, "output.format = 'avro'"));
    job.check().succeed();
    assert_eq!(registry.contents().answers.len(), 1, "the check has registered a schema");
    let subject = format!("subjects/{}-value", job.name);
    registry.add(&format!("/compatibility/{subject}/versions/latest"), json!({"is_compatible": false}));
    registry.add(&format!("/{subject}/versions"), json!({"error_code": 40901}));
    registry.add(&format!("/{subject}"), json!({"error_code": 40403}));
    [job.check(), job.start()].into_iter().for_each(|it| it.fails_with("does not take dslash's schema"));
}
