"""The bridge's memory. Each step of a study is one transaction, so a crash anywhere loses and repeats nothing."""
