package peers;

import java.util.Map;
import java.util.stream.Collectors;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.functions.ScalarFunction;

/**
 * The job in Flink SQL, exactly once, with local-global aggregation and state on the heap. The
 * cluster is in this process. Each partition has its own watermark, and a window is written once.
 */
public final class Main {
  private static final Map<String, String> TYPES =
      Map.of("severity", "STRING", "code", "INT", "host", "STRING");

  private Main() {}

  /** {@link Job#burn} for SQL. The argument keeps the planner from calling it only once. */
  public static final class Burn extends ScalarFunction {
    private static final long serialVersionUID = 1;

    /** Is called for each record. */
    public boolean eval(Long time) {
      return Job.burn();
    }
  }

  /** Runs until it is killed. */
  public static void main(String[] arguments) throws Exception {
    TableEnvironment tables =
        TableEnvironment.create(
            EnvironmentSettings.newInstance().withConfiguration(settings()).build());
    tables.createTemporarySystemFunction("burn", Burn.class);
    String key =
        Job.GROUP_BY.stream().map(it -> it + " " + TYPES.get(it)).collect(Collectors.joining(","));
    // JSON fields that are not declared are skipped. Avro's must be those of the schema.
    String fields =
        Job.SCHEMA != null || Job.QUERY != null
            ? "severity STRING NOT NULL, code INT NOT NULL, host STRING NOT NULL"
            : key + (Job.FILTER != null ? ", message STRING" : "");
    tables.executeSql(
        """
        CREATE TABLE logs (
          %s, ts BIGINT NOT NULL, at_time AS TO_TIMESTAMP_LTZ(ts, 3),
          WATERMARK FOR at_time AS at_time - INTERVAL '0.001' SECOND
        ) %s
        """
            .formatted(fields, source()));
    tables.executeSql(Job.QUERY != null ? query(tables) : count(tables, key)).await();
  }

  /** The options of the table that reads the input. */
  static String source() {
    return
        """
        WITH (
          'connector' = 'kafka', 'properties.bootstrap.servers' = '%s', 'topic' = '%s',
          'format' = '%s', 'scan.startup.mode' = 'earliest-offset',
          'properties.isolation.level' = 'read_committed', 'properties.max.poll.records' = '%d'
        )
        """
        .formatted(
            Job.BROKERS,
            Job.INPUT,
            Job.SCHEMA != null ? "avro" : "json",
            Job.COST_NS > 0 ? 500 : 10_000);
  }

  /** The options of the table that writes the output. */
  static String sink() {
    return
        """
        WITH (
          'connector' = 'kafka', 'properties.bootstrap.servers' = '%1$s', 'topic' = '%2$s',
          'format' = 'json', 'sink.delivery-guarantee' = 'exactly-once',
          'sink.transactional-id-prefix' = '%2$s', 'sink.transaction-naming-strategy' = 'POOLING',
          'properties.transaction.timeout.ms' = '60000', 'properties.compression.type' = 'lz4',
          'properties.batch.size' = '262144', 'properties.retry.backoff.ms' = '5'
        )
        """
        .formatted(Job.BROKERS, Job.OUTPUT);
  }

  private static void createSink(TableEnvironment tables, String key, String more) {
    tables.executeSql(
        "CREATE TABLE counts (window_end BIGINT, `key` ROW<%s>, seen BIGINT%s) %s"
            .formatted(key, more, sink()));
  }

  /** The statement that runs {@link Job#QUERY}, and gives its rows the shape of the others. */
  private static String query(TableEnvironment tables) {
    createSink(tables, "rack STRING, outcome STRING", ", error_rate DOUBLE");
    tables.executeSql("CREATE VIEW input AS SELECT severity, code, host, at_time AS ts FROM logs");
    return
        """
        INSERT INTO counts
        SELECT UNIX_TIMESTAMP(CAST(window_end AS STRING)) * 1000, ROW(rack, outcome), requests,
          error_rate
        FROM (%s)
        """
        .formatted(Job.QUERY);
  }

  /** The statement that counts by key. */
  private static String count(TableEnvironment tables, String key) {
    createSink(tables, key, "");
    String test = Job.FILTER != null ? "REGEXP(message, '" + Job.FILTER + "')" : "TRUE";
    tables.executeSql(
        "CREATE VIEW kept AS SELECT * FROM logs WHERE " + (Job.COST_NS > 0 ? "burn(ts)" : test));
    return
        """
        INSERT INTO counts
        SELECT MAX(ts) / %2$d * %2$d + %2$d, ROW(%1$s), COUNT(*)
        FROM TUMBLE(TABLE kept, DESCRIPTOR(at_time), INTERVAL '%3$d.%4$03d' SECOND)
        GROUP BY window_start, window_end, %1$s
        """
        .formatted(
            String.join(",", Job.GROUP_BY),
            Job.WINDOW_MS,
            Job.WINDOW_MS / 1_000,
            Job.WINDOW_MS % 1_000);
  }

  static Configuration settings() {
    long step = Math.min(100, Job.COMMIT_MS / 10);
    return Configuration.fromMap(
        Map.ofEntries(
            Map.entry("parallelism.default", Integer.toString(Job.CORES)),
            Map.entry("table.optimizer.agg-phase-strategy", "TWO_PHASE"),
            Map.entry("table.local-time-zone", "UTC"),
            Map.entry("pipeline.object-reuse", "true"),
            Map.entry("pipeline.auto-watermark-interval", step + " ms"),
            Map.entry("execution.buffer-timeout.interval", step + " ms"),
            Map.entry("execution.checkpointing.mode", "EXACTLY_ONCE"),
            Map.entry("execution.checkpointing.interval", Job.COMMIT_MS + " ms"),
            Map.entry("execution.checkpointing.dir", "file://" + Job.FOLDER),
            Map.entry("state.backend.type", "hashmap"),
            Map.entry("restart-strategy.type", "none"),
            Map.entry("rest.bind-address", "127.0.0.1"),
            Map.entry("jobmanager.bind-host", "127.0.0.1"),
            Map.entry("taskmanager.bind-host", "127.0.0.1")));
  }
}
