//! Which topic and partition a query's row goes to. A release has fixed the shape of a message, so it is its Kafka key
//! that says, as it does to a consumer.

use crate::job::program::Program;

const PARTITION: &[u8] = br#","partition":"#;

/// What the Kafka keys of a query's rows begin with. A name needs no escapes.
pub(crate) fn key_start(query: &str) -> String {
    format!(r#"{{"query":"{query}""#)
}

/// The Kafka key of the row that a record makes. `item` tells apart those of one record.
pub(super) fn record_key(start: &str, (topic, partition): (&str, i32), offset: i64, item: Option<usize>) -> Vec<u8> {
    let (mut key, mut digits) = (Vec::with_capacity(start.len() + topic.len() + 64), itoa::Buffer::new());
    let mut push = |label: &[&[u8]], number: i64| {
        label.iter().for_each(|piece| key.extend_from_slice(piece));
        key.extend_from_slice(digits.format(number).as_bytes());
    };
    push(&[start.as_bytes(), PARTITION], partition.into());
    push(&[br#","topic":""#, topic.as_bytes(), br#"","offset":"#], offset);
    item.into_iter().for_each(|item| push(&[br#","item":"#], item as i64));
    key.push(b'}');
    key
}

#[derive(Clone, Debug)]
struct Route {
    key_start: String,
    topic: String,
    partitions: i32,
}

#[derive(Clone, Debug, Default)]
pub struct Routes(Vec<Route>);

impl Routes {
    pub fn new(program: &Program) -> Self {
        let queries = program.pipeline.queries.iter().zip(&program.outlets);
        Self(Vec::from_iter(queries.filter_map(|(query, outlet)| {
            Some(Route {
                key_start: key_start(query.name.as_ref()?),
                topic: query.topic.clone(),
                partitions: outlet.partitions,
            })
        })))
    }

    /// The topic, and the partition unless the key's hash chooses it. `None` for a row of `[aggregate]`.
    ///
    /// The rows of one input partition's records go to one partition, so that they stay in order.
    pub fn of(&self, key: &[u8]) -> Option<(&str, Option<i32>)> {
        let (route, rest) = self.0.iter().find_map(|it| Some((it, key.strip_prefix(it.key_start.as_bytes())?)))?;
        let digits = rest.strip_prefix(PARTITION).map(|rest| rest.iter().take_while(|byte| byte.is_ascii_digit()));
        let input = digits.map(|digits| digits.fold(0, |number, digit| 10 * number + i32::from(digit - b'0')));
        Some((&route.topic, input.map(|input| input % route.partitions)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_finds_its_query_and_a_records_row_follows_its_partition() {
        let route = |name: &str| Route { key_start: key_start(name), topic: format!("{name}-rows"), partitions: 5 };
        let (routes, key) =
            (Routes(vec![route("a"), route("ab")]), record_key(&key_start("ab"), ("t", 12), 7, Some(0)));
        assert_eq!(str::from_utf8(&key), Ok(r#"{"query":"ab","partition":12,"topic":"t","offset":7,"item":0}"#));
        assert_eq!(routes.of(&key), Some(("ab-rows", Some(2))));
        assert_eq!(routes.of(br#"{"query":"a","window_start":"","key":{"partition":1}}"#), Some(("a-rows", None)));
        assert_eq!(routes.of(br#"{"window_start":""}"#), None);
    }
}
