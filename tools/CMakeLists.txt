# The programs that are built on the public API.
add_subdirectory(cli)
add_subdirectory(bench)
