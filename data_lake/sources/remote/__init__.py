"""All that goes over HTTP: downloads, linked images and the webhook."""
