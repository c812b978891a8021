"""The rows on several devices, ranks and workers. They write part of docs/distributed.md."""
