"""A goal's report: `facts` reads it from the store, `outline` words it, and each door lays that out."""
