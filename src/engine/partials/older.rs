//! Partials of earlier versions. Avro's schema resolution fills the fields that they lack with defaults.

use std::sync::LazyLock;

use apache_avro::Schema;
use apache_avro::reader::datum::GenericDatumReader;

use super::{Partials, VERSION};

/// From version 1 to today's.
static SCHEMAS: LazyLock<[Schema; VERSION as usize]> = LazyLock::new(|| {
    [
        include_str!("../../../schemas/parcel-v1.avsc"),
        include_str!("../../../schemas/parcel-v2.avsc"),
        include_str!("../../../schemas/parcel-v3.avsc"),
        include_str!("../../../schemas/parcel.avsc"),
    ]
    .map(|text| Schema::parse_str(text).expect("the schema is valid"))
});

static READERS: LazyLock<[GenericDatumReader<'static>; VERSION as usize]> = LazyLock::new(|| {
    let reader = |schema| GenericDatumReader::builder(schema).reader_schema(&SCHEMAS[SCHEMAS.len() - 1]).build();
    SCHEMAS.each_ref().map(|schema| reader(schema).expect("the schemas have no references"))
});

pub fn decode(version: u8, mut avro: &[u8]) -> apache_avro::AvroResult<Partials> {
    apache_avro::from_value(&READERS[usize::from(version) - 1].read_value(&mut avro)?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::debt::Owing;
    use crate::engine::partials::{Emitted, Pane, Progress, Row, Sample, Snapshot, Span, Stratum, Unread, UnreadRange};
    use crate::job::plan::Fingerprint;

    #[test]
    fn the_library_reads_every_field_by_the_schema() {
        let span = Span { topic: 1, partition: 2, from: 3, to: i64::MAX };
        let stratum = Stratum { span, read: 5, planned_to: 6, planned_read: 7, oldest: i64::MIN, newest: 9 };
        let unread = Unread { offsets: 10, after: 11, before: 12, span, owed: true };
        let row = Row { key: "\"é\"".into(), seen: 13, cells: vec![0, 255] };
        let panes = [None, Some(14)].map(|stratum| Pane { start: -15, stratum, rows: vec![row.clone(); 200] }).to_vec();
        let owing = Some(Owing { from: 16, offsets: 17, promise: 18 });
        let (samples, lacks) =
            (vec![Sample { stratum, repaid: 19, panes: panes.clone() }], vec![UnreadRange { unread, unsampled: 20 }]);
        let partials = Partials {
            fingerprint: Fingerprint("f".into()),
            partitions: vec![21, 22],
            strata: vec![stratum],
            panes,
            unread: vec![unread],
            repaid: vec![span],
            progress: vec![Progress { topic: 23, partition: 24, from: 25, to: 26, promise: 27, owing }],
            shown: vec![Emitted { end: 28, keys: vec![String::new()] }],
            echo: Some(29),
            snapshot: Some(Snapshot { of: 30, is_last: true, samples, lacks }),
        };
        let bytes = partials.encode();
        assert_eq!(decode(VERSION, &bytes[1..]).unwrap(), partials);
        assert_eq!(Partials::decode(&bytes).unwrap(), partials);
        assert!((0..bytes.len()).step_by(7).all(|length| Partials::decode(&bytes[..length]).is_err()));
    }
}
