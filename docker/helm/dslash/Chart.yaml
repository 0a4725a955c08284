apiVersion: v2
name: dslash
description: One dslash job, beside a Kafka cluster
type: application
version: 0.1.0
appVersion: 0.1.0
