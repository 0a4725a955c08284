<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent><groupId>peers</groupId><artifactId>peers</artifactId><version>0</version></parent>
  <artifactId>common</artifactId>
</project>
