// doctest's implementation and a main for all the test programs. It adds what doctest lacks:
// shards, cases that skip themselves, and a failure for a filter that matches nothing.
#define DOCTEST_CONFIG_IMPLEMENT
#include "tests/support/skips.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <set>
#include <sstream>

namespace kiln::test {
namespace {

/// What is known about the case that is running.
struct RunningCase {
  std::string name{};
  std::set<std::string> skip_reasons{};
  bool needs_check_or_skip = false;
};

RunningCase running;

struct SkipCounts {
  unsigned wholly = 0;
  /// The cases that ended with no check, and gave no reason.
  unsigned silently = 0;
};

SkipCounts skipped;

class SkipListener : public doctest::IReporter {
public:
  explicit SkipListener(const doctest::ContextOptions& /*options*/) {}

  void test_case_start(const doctest::TestCaseData& test) override { running = {test.m_name}; }

  void test_case_end(const doctest::CurrentTestCaseStats& stats) override {
    const bool is_empty = stats.numAssertsCurrentTest == 0 && stats.testCaseSuccess;
    if (!running.skip_reasons.empty()) {
      skipped.wholly += is_empty ? 1 : 0;
      std::cout << (is_empty ? "Skipped: " : "Skipped in part: ") << running.name;
      for (const std::string& reason : running.skip_reasons) {
        std::cout << "; " << reason;
      }
      std::cout << '\n';
    } else if (is_empty && running.needs_check_or_skip) {
      ++skipped.silently;
      std::cout << "FAILED: \"" << running.name << "\" checked nothing, and did not call skip()\n";
    }
  }

  /// It runs before the console's summary, which then does not count a skipped case as passed.
  void test_run_end(const doctest::TestRunStats& /*stats*/) override {
    doctest::detail::g_cs->numTestCasesPassingFilters -= skipped.wholly;
    doctest::detail::g_cs->numTestCasesFailed += skipped.silently;
  }

  void report_query(const doctest::QueryData& /*query*/) override {}
  void test_run_start() override {}
  void test_case_reenter(const doctest::TestCaseData& /*test*/) override {}
  void test_case_exception(const doctest::TestCaseException& /*exception*/) override {}
  void subcase_start(const doctest::SubcaseSignature& /*subcase*/) override {}
  void subcase_end() override {}
  void log_assert(const doctest::AssertData& /*check*/) override {}
  void log_message(const doctest::MessageData& /*message*/) override {}
  void test_case_skipped(const doctest::TestCaseData& /*test*/) override {}
};

DOCTEST_REGISTER_LISTENER("skips", 1, SkipListener);

/// Whether each pattern of `--source-file`, `--test-suite` and `--test-case` matches some case.
bool do_filters_match() {
  bool do_match = true;
  const auto check = [&](std::size_t filter, const auto& text_of) {
    for (const doctest::String& pattern : doctest::detail::g_cs->filters[filter]) {
      if (std::ranges::none_of(doctest::detail::getRegisteredTests(), [&](const auto& test) {
            return doctest::matchesAny(text_of(test), {pattern}, false, false);
          })) {
        std::cout << "FAILED: no case matches " << pattern << '\n';
        do_match = false;
      }
    }
  };
  check(0, [](const doctest::TestCaseData& test) { return test.m_file.c_str(); });
  check(2, [](const doctest::TestCaseData& test) { return test.m_test_suite; });
  check(4, [](const doctest::TestCaseData& test) { return test.m_name; });
  return do_match;
}

/// With `KILN_TEST_SHARD=K/N`, keeps every Nth case from the Kth. False if the text is not that.
bool keep_shard() {
  const char* text = std::getenv("KILN_TEST_SHARD");
  std::istringstream words(text == nullptr ? "1/1" : text);
  int shard = 0;
  char slash = 0;
  int count = 0;
  if (!(words >> shard >> slash >> count) || slash != '/' || shard < 1 || shard > count) {
    std::cout << "FAILED: set KILN_TEST_SHARD to K/N, with K from 1 to N\n";
    return false;
  }
  int position = 0;
  std::erase_if(doctest::detail::getRegisteredTests(),
                [&](const auto& /*test*/) { return position++ % count != shard - 1; });
  return true;
}

} // namespace

void note_skip(const std::string& reason) { running.skip_reasons.insert(reason); }

void require_check_or_skip() { running.needs_check_or_skip = true; }

} // namespace kiln::test

int main(int argc, char** argv) {
  using namespace kiln::test;
  doctest::Context context(argc, argv);
  context.setAsDefaultForAssertsOutOfTestCases(); // It sets `g_cs`.
  if (!do_filters_match() || !keep_shard()) {
    return EXIT_FAILURE;
  }
  const doctest::detail::ContextState& state = *doctest::detail::g_cs;
  const int status = context.run();
  const bool ran_nothing = skipped.wholly > 0 && state.numTestCasesPassingFilters == 0;
  return status == EXIT_SUCCESS && ran_nothing ? KILN_SKIP_RETURN_CODE : status;
}
