// NVTX is only headers. A profiler injects itself at the first call.
#include <kiln/runtime/profile.hpp>

#include <fmt/core.h>
#include <nvtx3/nvToolsExt.h>

namespace kiln {
namespace {

nvtxDomainHandle_t kiln_domain() {
  static auto* const domain = nvtxDomainCreateA("kiln");
  return domain;
}

} // namespace

constinit std::atomic<bool> ProfileRange::may_be_profiled = true;

bool ProfileRange::find_profiler() { return may_be_profiled = kiln_domain() != nullptr; }

void ProfileRange::push(std::string_view action, std::string_view subject) {
  const std::string name = fmt::format("{}{}{}", action, action.empty() ? "" : " ", subject);
  nvtxEventAttributes_t attributes{};
  attributes.version = NVTX_VERSION;
  attributes.size = sizeof attributes;
  attributes.messageType = NVTX_MESSAGE_TYPE_ASCII;
  attributes.message.ascii = name.c_str();
  nvtxDomainRangePushEx(kiln_domain(), &attributes);
}

void ProfileRange::pop() { nvtxDomainRangePop(kiln_domain()); }

} // namespace kiln
