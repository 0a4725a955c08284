package peers;

import java.time.Duration;
import java.util.Map;
import java.util.function.Predicate;
import java.util.regex.Pattern;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.Windowed;

/**
 * The job in the Kafka Streams DSL, exactly once. State is in memory, behind the record cache, and
 * only the key and one byte cross the repartition topic. Each commit writes the changed counts.
 */
public final class Main {
  private static final boolean BY_HOST = Job.GROUP_BY.contains("host");

  private Main() {}

  /** Runs until it is killed. */
  public static void main(String[] arguments) {
    Serde<Log> logs = Serdes.serdeFrom((topic, log) -> null, Log.deserializer());
    StreamsBuilder builder = new StreamsBuilder();
    KStream<byte[], Log> stream =
        builder.stream(
            Job.INPUT,
            Consumed.with(Serdes.ByteArray(), logs)
                .withTimestampExtractor((record, last) -> ((Log) record.value()).ts()));
    if (Job.COST_NS > 0) {
      stream = stream.filter((key, log) -> Job.burn());
    }
    if (Job.FILTER != null) {
      Predicate<String> matches = Pattern.compile(Job.FILTER).asPredicate();
      stream = stream.filter((key, log) -> matches.test(log.message()));
    }
    Duration size = Duration.ofMillis(Job.WINDOW_MS);
    stream
        .map((key, log) -> KeyValue.pair(group(log), true))
        .groupByKey(Grouped.with(Serdes.String(), Serdes.Boolean()))
        .windowedBy(TimeWindows.ofSizeAndGrace(size, Duration.ofMillis(Job.SKEW_MS)))
        .count(Materialized.as(Materialized.StoreType.IN_MEMORY))
        .toStream()
        .map((window, count) -> KeyValue.pair(window.key(), row(window, count)))
        .to(Job.OUTPUT, Produced.with(Serdes.String(), Serdes.String()));
    new KafkaStreams(builder.build(), settings()).start();
  }

  private static String group(Log log) {
    return BY_HOST ? log.host() : log.severity() + " " + log.code();
  }

  private static String row(Windowed<String> window, long count) {
    String key =
        BY_HOST
            ? "\"host\":\"" + window.key() + "\""
            : "\"severity\":\"" + window.key().replace(" ", "\",\"code\":");
    long end = window.window().end();
    return "{\"window_end\":" + end + ",\"key\":{" + key + "},\"seen\":" + count + "}";
  }

  private static StreamsConfig settings() {
    return new StreamsConfig(
        Map.ofEntries(
            Map.entry("application.id", Job.OUTPUT),
            Map.entry("bootstrap.servers", Job.BROKERS),
            Map.entry("state.dir", Job.FOLDER),
            Map.entry("processing.guarantee", StreamsConfig.EXACTLY_ONCE_V2),
            Map.entry("commit.interval.ms", Job.COMMIT_MS),
            Map.entry("num.stream.threads", Job.CORES),
            Map.entry("statestore.cache.max.bytes", Runtime.getRuntime().maxMemory() / 8),
            Map.entry("poll.ms", Math.min(100, Job.COMMIT_MS / 5)),
            Map.entry("producer.transaction.timeout.ms", 60_000),
            Map.entry("producer.batch.size", 256 << 10),
            Map.entry("producer.compression.type", "lz4"),
            Map.entry("producer.retry.backoff.ms", 5),
            Map.entry("consumer.max.poll.records", Job.COST_NS > 0 ? 100 : 10_000)));
  }
}
