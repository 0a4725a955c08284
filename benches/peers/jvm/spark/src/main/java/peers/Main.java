package peers;

import static org.apache.spark.sql.avro.functions.from_avro;
import static org.apache.spark.sql.functions.col;
import static org.apache.spark.sql.functions.expr;
import static org.apache.spark.sql.functions.struct;
import static org.apache.spark.sql.functions.udf;
import static org.apache.spark.sql.functions.window;

import org.apache.spark.sql.Column;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.api.java.UDF1;
import org.apache.spark.sql.types.DataTypes;

/**
 * The job in Spark Structured Streaming, whose Kafka sink writes at least once. The cluster is in
 * this process. Each batch takes all that has arrived, and writes the changed counts.
 */
public final class Main {
  private Main() {}

  /** Runs until it is killed. */
  public static void main(String[] arguments) throws Exception {
    SparkSession spark =
        SparkSession.builder()
            .master("local[" + Job.CORES + "]")
            .config("spark.driver.host", "127.0.0.1")
            .config("spark.log.level", "WARN")
            .config("spark.ui.enabled", false)
            .config("spark.local.dir", Job.FOLDER)
            .config("spark.sql.shuffle.partitions", Job.CORES)
            .config("spark.sql.streaming.noDataMicroBatches.enabled", false)
            // Hadoop's default for local files starts a process for each one that it writes.
            .config(
                "spark.sql.streaming.checkpointFileManagerClass",
                "org.apache.spark.sql.execution.streaming.checkpointing"
                    + ".FileSystemBasedCheckpointFileManager")
            .getOrCreate();
    Dataset<Row> logs =
        spark
            .readStream()
            .format("kafka")
            .option("kafka.bootstrap.servers", Job.BROKERS)
            .option("kafka.isolation.level", "read_committed")
            .option("kafka.max.poll.records", 10_000)
            .option("subscribe", Job.INPUT)
            .option("startingOffsets", "earliest")
            .load()
            .select(parse().as("log"))
            .select("log.*")
            .withColumn("time", expr("timestamp_millis(ts)"))
            .withWatermark("time", Job.SKEW_MS + " milliseconds");
    if (Job.COST_NS > 0) {
      UDF1<Long, Boolean> burn = time -> Job.burn();
      logs = logs.where(udf(burn, DataTypes.BooleanType).asNondeterministic().apply(col("ts")));
    }
    if (Job.FILTER != null) {
      logs = logs.where(col("message").rlike(Job.FILTER));
    }
    Column key = struct(Job.GROUP_BY.stream().map(it -> col(it)).toArray(Column[]::new));
    logs.groupBy(window(col("time"), Job.WINDOW_MS + " milliseconds"), key.as("key"))
        .count()
        .selectExpr("unix_millis(window.end) AS window_end", "key", "count AS seen")
        .selectExpr("to_json(struct(*)) AS value")
        .writeStream()
        .outputMode("update")
        .format("kafka")
        .option("kafka.bootstrap.servers", Job.BROKERS)
        .option("kafka.compression.type", "lz4")
        .option("kafka.batch.size", 256 << 10)
        .option("topic", Job.OUTPUT)
        .option("checkpointLocation", Job.FOLDER + "/checkpoints")
        .start()
        .awaitTermination();
  }

  private static Column parse() {
    if (Job.SCHEMA != null) {
      return from_avro(col("value"), Job.SCHEMA);
    }
    String fields = Job.GROUP_BY.contains("host") ? "host STRING" : "severity STRING, code INT";
    String message = Job.FILTER != null ? ", message STRING" : "";
    return expr("from_json(CAST(value AS STRING), '" + fields + message + ", ts LONG')");
  }
}
