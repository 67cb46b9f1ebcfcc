// The style sheet of the HTML report. The page has no script, and loads nothing.
#pragma once

#include <string_view>

namespace ulpgate {

inline constexpr std::string_view kHtmlStyle = R"css(
:root { color-scheme: light dark; --page: #f6f7f9; --card: #fff; --text: #1c2330; --dim: #5d6778; --rule: #e0e4ea;
  --well: #eef1f5; --passed: #1a7f4b; --failed: #c8322b; --skipped: #6d7685; --known: #9a6700; --bar: #3568c4 }
@media (prefers-color-scheme: dark) { :root { --page: #12161d; --card: #1a202a; --text: #e3e8ef; --dim: #98a2b3;
  --rule: #2c3442; --well: #242c39; --passed: #4cc38a; --failed: #ff7369; --skipped: #98a2b3; --known: #e3b341;
  --bar: #6c9cf0 } }
* { box-sizing: border-box }
body { margin: 0 auto; padding: 28px 20px 60px; max-width: 1120px; background: var(--page); color: var(--text);
  font: 15px/1.45 system-ui, sans-serif }
h1 { margin: 0; font-size: 26px } h2 { margin: 36px 0 4px; font-size: 19px } h3 { margin: 0; font-size: 15px }
p { margin: 4px 0 } small, .dim { color: var(--dim) } small { font-size: 12.5px }
code, pre { font: 13px/1.45 ui-monospace, "DejaVu Sans Mono", monospace; overflow-wrap: anywhere }
pre { margin: 8px 0 0; padding: 9px 12px; border-radius: 6px; background: var(--well); white-space: pre-wrap }
.command { user-select: all }
.passed { --tone: var(--passed) } .failed { --tone: var(--failed) } .skipped { --tone: var(--skipped) }
.known { --tone: var(--known) } .tone { color: var(--tone) }
.card { margin-top: 12px; padding: 16px 18px; border: 1px solid var(--rule); border-radius: 10px;
  background: var(--card); overflow-x: auto }
.edge { border-left: 5px solid var(--tone) }
.row { display: flex; flex-wrap: wrap; gap: 12px 28px; justify-content: space-between; align-items: center }
.total { min-width: 70px; text-align: right } .total b { display: block; font-size: 26px; line-height: 1.2 }
.tag { display: inline-block; margin-right: 6px; padding: 0 9px; border: 1px solid; border-radius: 11px;
  color: var(--tone, var(--dim)); font-size: 12.5px; font-weight: 600; white-space: nowrap }
.pair { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(380px, 100%), 1fr)); gap: 12px 28px;
  margin-top: 10px; align-items: start }
table { width: 100%; border-collapse: collapse; font-size: 14px }
th { color: var(--dim); font-size: 12.5px; text-align: left; white-space: nowrap }
th, td { padding: 5px 8px } td { border-top: 1px solid var(--rule); vertical-align: top }
.n { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums } .name code { white-space: nowrap }
td.heat { background: color-mix(in srgb, var(--tone, var(--bar)) calc(var(--share) * 55%), transparent) }
.chip { display: inline-block; margin: 1px 4px 1px 0; padding: 0 7px; border-radius: 4px; background: var(--well);
  font-size: 13px }
.chip.never { background: none; outline: 1px dashed; outline-offset: -1px; color: var(--known) }
.track { position: relative; min-width: 160px; height: 12px; margin-top: 4px; border-radius: 3px;
  background: var(--well) }
.track i { position: absolute; height: 100%; border-radius: 3px; background: var(--tone, var(--bar)) }
.track u { position: absolute; top: -3px; width: 2px; height: 18px; background: var(--text) }
svg { display: block; background: var(--well); fill: var(--tone, var(--bar)); shape-rendering: crispEdges }
.picture { max-width: 100%; margin: 4px 0; outline: 1px solid var(--rule) }
.strip { width: 100%; min-width: 160px; height: 12px; margin-top: 4px }
summary { cursor: pointer } .card > details { margin-top: 8px }
)css";

}  // namespace ulpgate
