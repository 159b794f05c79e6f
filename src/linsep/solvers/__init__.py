"""One algorithm a file. Nothing here is trusted: certificates check the results. Private."""
