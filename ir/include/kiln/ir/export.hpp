// Marks what the shared library exports. Everything else has hidden visibility.
#pragma once

#define KILN_API __attribute__((visibility("default")))
