"""Files to blocks of text: the registry of formats, their readers, and the child processes that run them."""
