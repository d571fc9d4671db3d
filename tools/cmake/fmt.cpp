// The compiled part of fmt, so that no program needs libfmt at run time. Debian has no static
// build of it, and as a header-only library it takes seconds to compile in every file.
#include <fmt/format-inl.h>

namespace fmt::detail {

template thousands_sep_result<char> thousands_sep_impl<char>(locale_ref);
template char decimal_point_impl<char>(locale_ref);

} // namespace fmt::detail
