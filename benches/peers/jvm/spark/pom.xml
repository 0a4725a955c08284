<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent><groupId>peers</groupId><artifactId>peers</artifactId><version>0</version></parent>
  <artifactId>spark</artifactId>
  <dependencies>
    <dependency><groupId>peers</groupId><artifactId>common</artifactId><version>0</version></dependency>
    <dependency><groupId>org.apache.spark</groupId><artifactId>spark-sql_2.13</artifactId><version>4.3.0</version></dependency>
    <dependency><groupId>org.apache.spark</groupId><artifactId>spark-sql-kafka-0-10_2.13</artifactId><version>4.3.0</version></dependency>
    <dependency><groupId>org.apache.spark</groupId><artifactId>spark-avro_2.13</artifactId><version>4.3.0</version></dependency>
  </dependencies>
</project>
