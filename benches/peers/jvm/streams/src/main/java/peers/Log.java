package peers;

import com.fasterxml.jackson.annotation.JsonIgnoreProperties;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import java.io.IOException;
import java.io.UncheckedIOException;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.DecoderFactory;
import org.apache.kafka.common.serialization.Deserializer;

/** The fields of a record that the jobs read. */
@JsonIgnoreProperties(ignoreUnknown = true)
record Log(String severity, int code, String host, String message, long ts) {
  private static final ObjectReader JSON = new ObjectMapper().readerFor(Log.class);
  private static final ThreadLocal<Avro> AVRO = ThreadLocal.withInitial(Avro::new);

  static Deserializer<Log> deserializer() {
    return (topic, bytes) -> {
      try {
        return Job.SCHEMA == null ? JSON.readValue(bytes) : AVRO.get().read(bytes);
      } catch (IOException error) {
        throw new UncheckedIOException(error);
      }
    };
  }

  /** One thread's reader, which reuses all that it can. */
  private static final class Avro {
    private final GenericDatumReader<GenericRecord> reader =
        new GenericDatumReader<>(new Schema.Parser().parse(Job.SCHEMA));
    private BinaryDecoder decoder;
    private GenericRecord datum;

    Log read(byte[] bytes) throws IOException {
      decoder = DecoderFactory.get().binaryDecoder(bytes, decoder);
      datum = reader.read(datum, decoder);
      String severity = datum.get("severity").toString();
      String host = datum.get("host").toString();
      return new Log(severity, (int) datum.get("code"), host, null, (long) datum.get("ts"));
    }
  }
}
