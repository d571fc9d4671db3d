// The fixed parts of the page that `to_html` makes. They load nothing, and hold no user's text.
//
// A line's `data-i` names its instruction, and its `data-s` that instruction's source line.
#pragma once

#include <string_view>

namespace kiln::detail {

inline constexpr std::string_view page_start = R"html(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --rule: #8884; --faint: #888; }
body { margin: 0; font: 14px system-ui, sans-serif; }
article { height: 100vh; display: flex; flex-direction: column; }
header { display: flex; flex-wrap: wrap; gap: 4px 24px; align-items: baseline; padding: 10px 12px; }
h1 { margin: 0; font-size: 18px; overflow-wrap: anywhere; }
header small { margin-left: auto; color: var(--faint); }
main { flex: 1; min-height: 0; display: grid; grid-template-columns: repeat(4, minmax(0, 1fr)); }
section { display: flex; flex-direction: column; min-height: 0; border: 1px solid var(--rule); }
h2 { margin: 0; padding: 4px 12px; font-size: 13px; background: #8882; }
.lines { position: relative; overflow: auto; flex: 1; font: 12px/1.5 ui-monospace, monospace; }
.lines div { padding-left: 8ch; text-indent: -8ch; white-space: pre-wrap; tab-size: 2;
             overflow-wrap: anywhere; color: var(--faint); }
.lines div::before { content: attr(data-n); display: inline-block; width: 5ch; margin-right: 1ch;
                     text-align: right; text-indent: 0; color: var(--faint); }
.lines h3 { margin: 6px 12px 2px; font-size: 12px; overflow-wrap: anywhere; }
.lines hr { border: 0; border-top: 1px dashed var(--rule); }
.lines [data-s] { color: inherit; cursor: pointer; }
.lines .near { background: #fc33; }
.lines .lit { background: #fb28; }
@media (max-width: 900px) { main { grid-template: 1fr 1fr / repeat(2, minmax(0, 1fr)); } }
</style>
)html";

inline constexpr std::string_view page_end = R"html(<script>
for (const kernel of document.querySelectorAll("article")) {
  let held = null;

  const reveal = (pane) => {
    const line = pane.querySelector(".lit") ?? pane.querySelector(".near");
    if (!line) return;
    const top = line.offsetTop - pane.scrollTop;
    if (top < 0 || top + line.offsetHeight > pane.clientHeight) {
      pane.scrollTop = line.offsetTop - pane.clientHeight / 3;
    }
  };

  const light = (line) => {
    for (const old of kernel.querySelectorAll(".lit, .near")) old.className = "";
    const { i, s } = line.dataset;
    for (const other of kernel.querySelectorAll(`[data-s="${s}"]`)) {
      const isCounterpart = !i || !other.dataset.i || other.dataset.i === i;
      other.className = isCounterpart ? "lit" : "near";
    }
    for (const pane of kernel.querySelectorAll(".lines")) {
      if (!pane.contains(line)) reveal(pane);
    }
  };

  kernel.addEventListener("mouseover", ({ target }) => {
    if (!held && target.dataset.s) light(target);
  });
  kernel.addEventListener("click", ({ target }) => {
    held = target.dataset.s && target !== held ? target : null;
    if (held) light(held);
  });
}
</script>
</html>
)html";

} // namespace kiln::detail
