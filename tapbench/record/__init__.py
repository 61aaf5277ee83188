"""From traffic to rows: the journal, and the recorder that parses, threads and stores it."""
