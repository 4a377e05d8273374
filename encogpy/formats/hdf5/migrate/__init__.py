"""All that is known of the files of releases 0.3.0 and 0.4.0, which take today's form as they are read."""
