"""Events and sensors over MQTT, and their description for Home Assistant."""
