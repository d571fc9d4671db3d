// Lays a kernel's source, IR, CUDA and PTX side by side in one web page.
#include "runtime/src/compile/program.hpp"
#include "runtime/src/inspect/listing.hpp"
#include "runtime/src/inspect/page_template.hpp"
#include "runtime/src/memory/access.hpp"
#include "runtime/src/support/files.hpp"
#include "runtime/src/support/lines.hpp"

#include <fmt/core.h>
#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/JSON.h>
#include <llvm/Support/raw_ostream.h>

#include <set>

namespace kiln::detail {
namespace {

/// Source lines shown on each side of one that made an instruction.
constexpr int source_context = 3;

/// All text that is not the page's own goes through here.
std::string html_text(llvm::StringRef text) {
  std::string escaped;
  llvm::raw_string_ostream stream(escaped);
  llvm::printHTMLEscaped(llvm::json::isUTF8(text) ? text.str() : llvm::json::fixUTF8(text), stream);
  return escaped;
}

class Article {
public:
  Article(const CompiledKernel& kernel, const ReadSource& read_source)
      : program_(Access::program(kernel)) {
    const Function& function = program_.function();
    walk(function, function.body, [&](ValueId id) {
      const Location at = function[id].location;
      used_lines_[file_of(at)].insert(at.line);
    });

    html_ = "<article>\n";
    add_summary(kernel.stats());
    html_ += "<main>\n";
    add_pane("Source", [&] {
      for (const auto& [file, lines] : used_lines_) {
        add_source(file, read_source ? read_source(file.str()) : read_file(file.str()), lines);
      }
    });
    add_pane("IR", [&] { add_listing(list_ir(function)); });
    if (function.header.target.is_cpu()) {
      add_pane("LLVM IR", [&] { add_listing(list_source(program_)); });
    } else {
      add_pane("CUDA", [&] { add_listing(list_source(program_)); });
      add_pane("PTX", [&] { add_listing(list_ptx(program_)); });
    }
    html_ += "</main>\n</article>\n";
  }

  [[nodiscard]] const std::string& html() const { return html_; }

private:
  static llvm::StringRef file_of(Location at) { return at.file == nullptr ? "" : at.file; }

  [[nodiscard]] std::string source_attribute(llvm::StringRef file, int line) const {
    return fmt::format(R"( data-s="{}:{}")", used_lines_.find(file) - used_lines_.begin(), line);
  }

  void add_summary(const KernelStats& stats) {
    const FunctionHeader& header = program_.function().header;
    html_ += fmt::format("<header><h1>{}</h1><span>{}</span><span><b>{}</b> units a cube</span>"
                         "<span><b>{}</b> registers</span><span><b>{}</b> spill bytes</span>"
                         "<span><b>{}</b> shared bytes</span><span><b>{}</b> local bytes</span>"
                         "<small>Point at a line to light its counterparts. Click to hold it."
                         "</small></header>\n",
                         html_text(header.name), header.target.name(), header.cube_dim.count(),
                         stats.registers, stats.spill_bytes, stats.shared_bytes, stats.local_bytes);
  }

  void add_pane(std::string_view title, llvm::function_ref<void()> add_lines) {
    html_ += fmt::format("<section><h2>{}</h2><div class=\"lines\">\n", title);
    add_lines();
    html_ += "</div></section>\n";
  }

  void add_line(std::int64_t number, std::string_view attributes, std::string_view text) {
    html_ += fmt::format("<div data-n=\"{}\"{}>{}</div>\n", number, attributes, html_text(text));
  }

  void add_listing(const Listing& listing) {
    for (std::int64_t number = 0; const ListedLine& line : listing) {
      std::string attributes;
      if (line.origin) {
        const Location at = program_.function()[*line.origin].location;
        attributes = fmt::format(R"( data-i="{}"{})", index_of(*line.origin),
                                 source_attribute(file_of(at), at.line));
      }
      add_line(++number, attributes, line.text);
    }
  }

  void add_source(llvm::StringRef file, const std::optional<std::string>& text,
                  const std::set<int>& used) {
    const std::vector<std::string_view> lines = lines_of(text ? *text : std::string_view());
    html_ += fmt::format("<h3 title=\"{}\">{}{}</h3>\n", html_text(file),
                         html_text(file.substr(file.rfind('/') + 1)),
                         text ? "" : " (the file cannot be read)");
    const auto exists = [&](std::int64_t line) { return line >= 1 && line <= std::ssize(lines); };
    std::set<std::int64_t> shown(used.begin(), used.end());
    for (const std::int64_t line : used) {
      for (std::int64_t near = line - source_context; near <= line + source_context; ++near) {
        if (exists(near)) {
          shown.insert(near);
        }
      }
    }
    for (const std::int64_t line : shown) {
      if (line != *shown.begin() && !shown.contains(line - 1)) {
        html_ += "<hr>\n";
      }
      const int number = static_cast<int>(line);
      add_line(line, used.contains(number) ? source_attribute(file, number) : "",
               exists(line) ? lines[line - 1] : "");
    }
  }

  Program& program_;
  /// By file, in the order of first use.
  llvm::MapVector<llvm::StringRef, std::set<int>> used_lines_;
  std::string html_;
};

} // namespace
} // namespace kiln::detail

std::string kiln::to_html(std::span<const CompiledKernel> kernels, const ReadSource& read_source) {
  std::string page(detail::page_start);
  page += fmt::format("<title>{}</title>\n",
                      kernels.empty() ? "No kernels" : detail::html_text(kernels[0].name()));
  for (const CompiledKernel& kernel : kernels) {
    page += detail::Article(kernel, read_source).html();
  }
  return page.append(detail::page_end);
}
