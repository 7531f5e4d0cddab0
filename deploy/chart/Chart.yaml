apiVersion: v2
name: lungate
description: Chest X-ray screening over gRPC. Research software, not a medical device.
version: 0.2.0
appVersion: 0.2.0
