"""Reading captures and range logs as people save them, and writing results safely."""
