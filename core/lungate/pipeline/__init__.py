"""From a decoded film to its result. Every interface gets its answer here."""
