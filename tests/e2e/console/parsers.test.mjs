// The console's scripts that need no browser.

import assert from "node:assert/strict";
import test from "node:test";

import { eventReader } from "../../../bridge/server/console/api/sse.js";
import { parseBlocks, settled } from "../../../bridge/server/console/markdown/blocks.js";
import { parseInline } from "../../../bridge/server/console/markdown/inline.js";

/** The tree in a short notation: `type{content}`. */
function outline(text, isUnfinished = false) {
  const spans = (nodes) =>
    nodes.map((node) => {
      if (typeof node === "string") return node;
      return `${node.type}${node.url ? `<${node.url}>` : ""}{${node.text ?? spans(node.children ?? [])}}`;
    }).join("");
  const inline = (source) => spans(parseInline(source, isUnfinished));
  const item = ({ isDone, blocks }) => `(${isDone === null ? "" : `${isDone} `}${all(blocks)})`;
  const kinds = {
    paragraph: (block) => inline(block.text),
    heading: (block) => `h${block.level}{${inline(block.text)}}`,
    code: (block) => `pre:${block.language}{${block.text}}`,
    rule: () => "rule",
    quote: (block) => `quote{${all(block.blocks)}}`,
    list: (block) => `list${block.start ?? ""}${block.items.map(item).join("")}`,
    table: (block) =>
      `table:${block.alignments}{${[block.head, ...block.rows].map((row) => row.map(inline)).join(";")}}`,
  };
  const all = (blocks) => blocks.map((block) => kinds[block.type](block)).join(" / ");
  return all(parseBlocks(isUnfinished ? settled(text) : text));
}

function check(cases, isUnfinished) {
  for (const [text, expected = text] of cases) assert.equal(outline(text, isUnfinished), expected, text);
}

test("blocks", () =>
  check([
    ["one\r\ntwo\n\n\nthree", "onebreak{}two / three"],
    ["## Title ##\n#tag", "h2{Title} / #tag"],
    ["a\n- - -\nb", "a / rule / b"],
    ["> a\n> > b\n\nc", "quote{a / quote{b}} / c"],
    ["````md\n```\n*a*\n```\n````\nb", "pre:md{```\n*a*\n```} / b"],
    ["~~~\n\tnever closed", "pre:{\tnever closed}"],
    ["- a\n  - b\n\n    more\n- c\n\nd", "list(a / list(b / more))(c) / d"],
    ["3. a\n  - b\n4. c\n- d", "list3(a / list(b))(c) / list(d)"],
    ["1. a\n   ```sh\n   ls\n     -l\n   ```\n2. b", "list1(a / pre:sh{ls\n  -l})(b)"],
    ["- [x] a\n- [ ] b", "list(true a)(false b)"],
    ["It was\n1984. A year", "It wasbreak{}1984. A year"],
    ["| a | b |\n|:-:|--:|\n| `x\\|y` | 1 | 2 |\n| z |", "table:center,right{a,b;code{x|y},1 | 2;z}"],
    ["a | b\nc | d", "a | bbreak{}c | d"],
  ]));

test("emphasis and code", () =>
  check([
    ["*a* __b__ ~~c~~ ***d***", "em{a} strong{b} del{c} em{strong{d}}"],
    ["**a *b***, *c **d** e*", "strong{a em{b}}, em{c strong{d} e}"],
    ["**a*b*c**", "strong{aem{b}c}"],
    ["snake_case_name, 2 * 3 * 4, ~/a ~/b, **open"],
    ["`` a`b `` `*c*` `open", "code{a`b} code{*c*} `open"],
    ["\\*a\\* C:\\dir &lt;b&gt;<br>", "*a* C:\\dir <b>break{}"],
    ["<script>alert(1)</script>"],
  ]));

test("links lead only to the web and to mail", () =>
  check([
    ['[*a*](https://a.test/x_(y) "t")', "link<https://a.test/x_(y)>{em{a}}"],
    ["(see http://a.test/b_c_d).", "(see link<http://a.test/b_c_d>{http://a.test/b_c_d})."],
    ["**http://a.test**", "strong{link<http://a.test/>{http://a.test}}"],
    ["<mailto:a@b.test>", "link<mailto:a@b.test>{mailto:a@b.test}"],
    ["![a](http://a.test/p.png)", "image<http://a.test/p.png>{a}"],
    ["[a](JavaScript:alert(1))", "span{a (code{JavaScript:alert(1)})}"],
    ["**[a](data:text/html,x)**", "strong{span{a (code{data:text/html,x})}}"],
    ["[a](/v1/agents) [b](//a.test)", "span{a (code{/v1/agents})} span{b (code{//a.test})}"],
    ["a[0] [b](no end"],
  ]));

test("a text that is arriving shows no half-made markup", () =>
  check([
    ["a **b", "a strong{b}"],
    ["a **b*", "a strong{b}"],
    ["a **", "a "],
    ["a `b", "a code{b}"],
    ["so 2*3"],
    ["[a](https://a.te", "span{a}"],
    ["a\n\n-", "a"],
    ["```js\nx\n``", "pre:js{x}"],
    ["a\n\n| b | c |\n|--", "a"],
    ["| b | c |\n|-|-|\n| d", "table:left,left{b,c;d}"],
  ], true));

// Each text has 300,000 characters or more. A parser that took quadratic time would need minutes for one, and one that
// nested without a limit would overflow the stack.
test("hostile texts are parsed", () => {
  const pieces = [
    "*a ",
    "a* ",
    "_",
    "[",
    "[a](",
    "[a](b)",
    "![",
    "`a``",
    "<http://",
    "http://(",
    "> ",
    "- ",
    "1. a\n",
    " ",
    "|",
    "|a\n",
    "\\",
    "#",
  ];
  const texts = pieces.map((piece) => `${piece.repeat(3e5 / piece.length)}a`);
  texts.push("*a ".repeat(6e4) + "a* ".repeat(6e4), "[".repeat(6e4) + "a](b)".repeat(6e4));
  texts.push(Array.from({ length: 1400 }, (_, index) => "`".repeat(index + 1)).join("a"));
  texts.push(Array.from({ length: 1000 }, (_, index) => `${"  ".repeat(index)}- a`).join("\n"));
  for (const text of texts) assert.ok(outline(text).length > 0, text.slice(0, 20));
});

test("events are read wherever the stream is cut", () => {
  const stream = ': ping\n\nevent: a\nid: 1\ndata: {"a": 1}\n\ndata:b\r\ndata: c\r\n\r\ndata: unfinished\n';
  for (let cut = 0; cut <= stream.length; cut++) {
    const read = eventReader();
    assert.deepEqual([...read(stream.slice(0, cut)), ...read(stream.slice(cut))], ['{"a": 1}', "b\nc"]);
  }
});
