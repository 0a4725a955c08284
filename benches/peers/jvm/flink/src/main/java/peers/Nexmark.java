package peers;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.functions.FunctionContext;
import org.apache.flink.table.functions.ScalarFunction;

/** One Nexmark query in Flink SQL, with the settings of {@link Main}. */
public final class Nexmark {
  private Nexmark() {}

  /** The side input, as a map in memory. No lookup join could cost Flink less. */
  public static final class LookUp extends ScalarFunction {
    private static final long serialVersionUID = 1;

    private transient Map<Integer, String> labels;

    @Override
    public void open(FunctionContext context) throws IOException {
      List<String> lines = Files.readAllLines(Path.of(Job.FOLDER, "side.csv"));
      labels = new HashMap<>();
      for (String line : lines.subList(1, lines.size())) {
        String[] cells = line.split(",");
        labels.put(Integer.valueOf(cells[0]), cells[1]);
      }
    }

    /** Is called for each bid. */
    public String eval(Integer number) {
      return labels.get(number);
    }
  }

  /** Runs until it is killed. */
  public static void main(String[] arguments) throws Exception {
    TableEnvironment tables =
        TableEnvironment.create(
            EnvironmentSettings.newInstance().withConfiguration(Main.settings()).build());
    tables.createTemporarySystemFunction("look_up", LookUp.class);
    tables.executeSql(
        """
        CREATE TABLE events (
          kind STRING, ts BIGINT NOT NULL, auction BIGINT, bidder BIGINT, price BIGINT,
          channel STRING, url STRING, extra STRING, id BIGINT, name STRING, seller BIGINT,
          at_time AS TO_TIMESTAMP_LTZ(ts, 3),
          WATERMARK FOR at_time AS at_time - INTERVAL '0.001' SECOND
        )
        """
            + Main.source());
    for (String kind : List.of("bid", "auction", "person")) {
      tables.executeSql(
          "CREATE VIEW %1$s AS SELECT * FROM events WHERE kind = '%1$s'".formatted(kind));
    }
    tables.executeSql("CREATE TABLE answer " + Main.sink() + " AS " + Job.QUERY).await();
  }
}
