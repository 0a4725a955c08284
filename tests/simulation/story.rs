//! A simulated job, and the things that a test can do to it.

use dslash::grouping::Grouping;
use dslash::output::Destination;
use dslash::sim::{DiskFault, Physics, Sim};
use dslash::study::control;
use dslash::study::timeline::Figures;
use rand::distr::weighted::WeightedIndex;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

use testkit::audit::{self, Input, Output, Rules, Summary};

pub const TARGET: &str = "[overload]\nlatency_target = '1s'";

/// Records a second, for two workers and the default physics.
pub const CAPACITY: f64 = 2_000.0;

pub const TUMBLING: Rules = Rules { key: "k", size: 1_000, every: 1_000, lateness: 0, idles: false };

pub fn seeds() -> std::ops::Range<u64> {
    let text = std::env::var("DSLASH_SEEDS").unwrap_or("0..180".into());
    let (from, to) = text.split_once("..").expect("DSLASH_SEEDS is from..to");
    from.parse().unwrap()..to.parse().unwrap()
}

pub struct Story {
    pub sim: Sim,
    rules: Rules,
    partitions: usize,
    pub random: Xoshiro256PlusPlus,
    /// How far behind the clock a record's time may be.
    pub disorder: i64,
    /// The partitions that records go to.
    pub busy: usize,
    /// Their shares of the records.
    pub weights: Vec<f64>,
    /// How far ahead the producer's clock is.
    pub skew: i64,
    /// How many keys there are, evenly used. With 0, there are five, and skewed.
    pub keys: u32,
    /// If this is not 0, keys are strings of this length.
    pub key_bytes: usize,
    /// The share of the records that [`audit::KEEP`] matches.
    pub rare: f64,
    /// A partition that gets nothing but bad records, three a second, and whether late ones are among them.
    pub spoilt: Option<(usize, bool)>,
    /// Why instances were found paused, at each piece of mischief.
    pub pauses: Vec<String>,
    owed: f64,
}

impl Story {
    pub fn new(seed: u64, rules: Rules, partitions: usize, workers: usize, more: &str) -> Self {
        let Rules { size, every, lateness, idles, .. } = rules;
        let grouping = Grouping::NAMES[seed as usize % Grouping::NAMES.len()].0;
        let text = format!(
            "input.time.field = 'ts'
             window.size = '{size}ms'
             window.every = '{every}ms'
             window.lateness = '{lateness}ms'
             window.idle_after = '{}'
             aggregate = {{ group_by = ['k'], grouping = '{grouping}' }}
             runtime.workers = {workers}
             runtime.memory = '16MiB'
             {more}",
            if idles { "500ms" } else { "off" },
        );
        Self::of(&text, seed, rules, partitions)
    }

    pub fn of(job: &str, seed: u64, rules: Rules, partitions: usize) -> Self {
        let mut sim = Sim::parse(job, partitions, Physics::default(), seed).unwrap();
        sim.start_instance();
        let random = Xoshiro256PlusPlus::seed_from_u64(!seed);
        Self {
            sim,
            rules,
            partitions,
            random,
            disorder: 0,
            busy: partitions,
            weights: vec![1.0; partitions],
            skew: 0,
            keys: 0,
            key_bytes: 0,
            rare: 0.0,
            spoilt: None,
            pauses: Vec::new(),
            owed: 0.0,
        }
    }

    pub fn produce(&mut self, partition: usize, time: i64) {
        let key = match self.keys {
            0 => self.random.random_range(1..30_u32).ilog2(),
            keys => self.random.random_range(..keys),
        };
        let key =
            if self.key_bytes == 0 { key.to_string() } else { format!(r#""{key:0width$}""#, width = self.key_bytes) };
        let rare = if self.rare > 0.0 && self.random.random_bool(self.rare) { r#","rare":true"# } else { "" };
        self.sim.produce(partition, format!(r#"{{"k":{key},"ts":{time}{rare}}}"#).into_bytes());
    }

    /// Offers `load` times the capacity.
    pub fn run(&mut self, load: f64, seconds: f64) -> &mut Self {
        let partitions = WeightedIndex::new(&self.weights[..self.busy]).unwrap();
        for _ in 0..(seconds * 1e3) as u32 {
            self.owed += load * CAPACITY / 1e3;
            while self.owed >= 1.0 {
                self.owed -= 1.0;
                let (partition, behind) =
                    (self.random.sample(&partitions), self.random.random_range(0..=self.disorder));
                if self.spoilt.is_none_or(|(spoilt, _)| spoilt != partition) {
                    self.produce(partition, self.sim.now().wall + self.skew - behind);
                }
            }
            self.spoil();
            self.sim.step().unwrap();
        }
        self
    }

    fn spoil(&mut self) {
        let now = self.sim.now();
        let Some((partition, may_be_late)) = self.spoilt.filter(|_| now.wall % 333 == 0) else { return };
        match self.random.random_range(0..3 + usize::from(may_be_late)) {
            // Each is a minute older than the last.
            3 => self.produce(partition, now.wall - (now.steady * 180e3) as i64),
            kind => self.sim.produce(partition, [&b""[..], b"{\"cut", b"{}"][kind].into()),
        }
    }

    pub fn spoil_disk(&mut self, instance: usize) {
        use DiskFault::{Damaged, Freed, Full, Stale, Wiped};
        self.sim.spoil_disk(instance, *[Wiped, Damaged, Stale, Full, Freed, Freed].choose(&mut self.random).unwrap());
    }

    pub fn mischief(&mut self) {
        let (instances, partition) = (self.sim.instances(), self.random.random_range(..self.partitions));
        let victim = self.random.random_range(..instances.max(1));
        self.pauses.extend((0..instances).filter_map(|instance| self.sim.pause(instance)));
        if instances > 0 && self.random.random_bool(0.3) {
            self.spoil_disk(victim);
        }
        match self.random.random_range(0..15) {
            0..3 if instances > 0 => self.sim.crash(victim),
            3 if instances > 0 => self.sim.freeze(victim, self.random.random_range(0.1..3.0)),
            0..7 if instances < 3 => self.sim.start_instance(),
            7 => self.sim.skip(partition, self.random.random_range(1..50)),
            8 => self.sim.produce(partition, b"{\"cut".to_vec()),
            9 => self.sim.produce(partition, Vec::new()),
            10 => self.busy = partition + 1,
            11 if instances > 0 => self.sim.stall(victim, self.random.random_range(0.1..2.0)),
            12 => self.sim.cut_off(self.random.random_range(0.1..3.0)),
            _ => {}
        }
    }

    /// Stops the faults, and lets all that was produced settle.
    pub fn settle(&mut self) {
        self.sim.physics().commit_failures = 0.0;
        self.sim.set_quota(None);
        (0..self.sim.instances()).for_each(|instance| self.sim.spoil_disk(instance, DiskFault::Freed));
        if self.sim.instances() == 0 {
            self.sim.start_instance();
        }
        let settled = (0..6_000).any(|_| self.run(0.0, 0.1).sim.is_settled());
        assert!(settled, "the job has stalled with {} debts", self.sim.debts());
    }

    /// Runs until no more rows come. A job that writes a few at a time may have many left.
    pub fn final_rows(&mut self, seconds: f64) -> Vec<Value> {
        let count = |story: &Self| story.sim.output().iter().filter(|(_, it)| it.to == Destination::Rows).count();
        self.run(0.0, seconds);
        while count(self) < count(self.run(0.0, 1.0)) {}
        self.written(Destination::Rows).map(|(_, row)| row).collect()
    }

    /// Sends a later record to the partition that the job says it is waiting for, until it names none that has had one.
    fn follow_advice(&mut self) {
        let (time, mut sent) = (self.sim.now().wall + self.rules.size, Vec::new());
        while let Some(partition) = self.sim.holders()[0].filter(|partition| !sent.contains(partition)) {
            self.produce(partition, time);
            sent.push(partition);
            self.settle();
            // An instance learns of the others' commits by asking now and then.
            self.run(0.0, 0.5);
        }
    }

    /// Ends the faults, and demands progress and a right answer. Where partitions go idle, every window must close by
    /// itself, though bad records go on coming. Elsewhere the job must name each partition that holds one open.
    pub fn finish(&mut self) -> Summary {
        self.settle();
        let by_itself = self.final_rows(8.0 + self.rules.size as f64 / 1e3);
        self.spoilt = None;
        self.settle();
        let (input, mut output) = (self.input(), self.output());
        if self.rules.idles {
            output.rows = by_itself;
        } else {
            self.follow_advice();
            output.rows = self.final_rows(3.0);
        }
        // The recount goes first, so that a broken rule is caught by it and not only by the engine's own alarm.
        let summary = audit::audit(self.rules, &input, &output);
        assert_eq!(self.sim.reports().missed, 0, "records came after their window's final rows");
        summary
    }

    pub fn input(&self) -> Input {
        let records =
            |partition| self.sim.input(partition).iter().map(|record| (record.offset, record.value.clone())).collect();
        (0..self.partitions).map(|partition| (partition as i64, records(partition))).collect()
    }

    pub fn written(&self, to: Destination) -> impl Iterator<Item = (i64, Value)> {
        let messages = self.sim.output().iter().filter(move |(_, message)| message.to == to);
        messages.map(|(wall, message)| (*wall, serde_json::from_slice(&message.value).unwrap()))
    }

    pub fn output(&self) -> Output {
        let all = |to| self.written(to).map(|(_, row)| row).collect();
        Output {
            rows: all(Destination::Rows),
            ledger: all(Destination::Ledger),
            dead_letters: all(Destination::DeadLetters),
        }
    }

    pub fn figures(&self) -> Figures {
        control::timeline(&self.sim).figures(1.0, |_| CAPACITY)
    }

    /// Demands that record latency and result delay are both within a second.
    #[track_caller]
    pub fn held_the_target(&mut self) -> &mut Self {
        let figures = self.figures();
        assert!(figures.p99.max(figures.delay_p99) <= 1_000, "{figures:?}");
        self
    }
}
