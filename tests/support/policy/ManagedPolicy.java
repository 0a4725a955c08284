package policy;

import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Refuses topics as managed clusters do. The start of a topic's name chooses the rules. */
public final class ManagedPolicy implements CreateTopicPolicy {
  private static final long SEGMENT_BYTES_MIN = 52_428_800;

  @Override
  public void validate(RequestMetadata request) {
    Map<String, String> settings = request.configs();
    String segmentBytes = settings.get("segment.bytes");
    switch (request.topic().split("-")[0]) {
      case "cloud" ->
          demand(
              segmentBytes == null || Long.parseLong(segmentBytes) >= SEGMENT_BYTES_MIN,
              "segment.bytes is under the least of " + SEGMENT_BYTES_MIN);
      case "serverless" ->
          demand(
              segmentBytes == null && !settings.containsKey("segment.ms"),
              "this plan lets nobody size segments");
      case "thrifty" ->
          demand(!"-1".equals(settings.get("retention.ms")), "nothing is kept for ever here");
      case "careful" ->
          demand(settings.containsKey("min.insync.replicas"), "say how many replicas must agree");
      default -> {}
    }
  }

  private static void demand(boolean holds, String words) {
    if (!holds) {
      throw new PolicyViolationException(words);
    }
  }

  @Override
  public void configure(Map<String, ?> settings) {}

  @Override
  public void close() {}
}
