// One function for each subcommand. Each prints its result, and throws if it fails.
#pragma once

#include "arguments.hpp"

namespace kiln::cli {

void run(const Arguments& arguments);
void dump(const Arguments& arguments);
void bench(const Arguments& arguments);
void opt(const Arguments& arguments);
void list(const Arguments& arguments);
void devices(const Arguments& arguments);
void cache(const Arguments& arguments);
void bundle(const Arguments& arguments);

/// What `dump` does for `--emit bundle`.
void dump_bundle(const Arguments& arguments);

} // namespace kiln::cli
