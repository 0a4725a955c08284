package peers;

import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.List;

/**
 * The job that every engine runs, as the benchmark's system properties describe it: count records
 * by key in tumbling windows of the field {@code ts}, and write JSON with {@code window_end},
 * {@code key} and {@code seen}.
 */
public final class Job {
  public static final String BROKERS = System.getProperty("job.brokers");
  public static final String INPUT = System.getProperty("job.input");
  public static final String OUTPUT = System.getProperty("job.output");

  /** For state and checkpoints. */
  public static final String FOLDER = System.getProperty("job.folder");

  public static final List<String> GROUP_BY =
      List.of(System.getProperty("job.groupBy", "").split(","));

  /** A regex to find in the field {@code message}, or null. */
  public static final String FILTER = System.getProperty("job.filter");

  /** The schema of Avro input, or null for JSON. */
  public static final String SCHEMA = System.getProperty("job.schema");

  /** SQL on the table {@code input} to run instead, or null. */
  public static final String QUERY = System.getProperty("job.query");

  public static final long WINDOW_MS = Long.getLong("job.windowMs", 0);

  /** How far apart in event time the partitions may get, for engines that take one for all. */
  public static final long SKEW_MS = Long.getLong("job.skewMs", 0);

  public static final long COMMIT_MS = Long.getLong("job.commitMs");

  /** The CPU time to burn for each record. */
  public static final long COST_NS = Long.getLong("job.costNs", 0);

  public static final int CORES = Runtime.getRuntime().availableProcessors();

  private static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();

  private Job() {}

  /** Does what dslash's {@code runtime.extra_cost} does, as a filter that every record passes. */
  public static boolean burn() {
    long end = THREADS.getCurrentThreadCpuTime() + COST_NS;
    while (THREADS.getCurrentThreadCpuTime() < end) {
      Thread.onSpinWait();
    }
    return true;
  }
}
