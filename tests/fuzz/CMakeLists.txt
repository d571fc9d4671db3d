# libFuzzer targets for the files that Kiln reads.
