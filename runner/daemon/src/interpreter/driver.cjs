// Runs each piece of code that comes on descriptor 3, all in one global scope.
//
// It goes through the inspector, whose REPL mode is what lets a browser's console take top-level `await` and declare
// a `const` again.

'use strict';

const inspector = require('node:inspector');
const Module = require('node:module');
const net = require('node:net');
const path = require('node:path');
const readline = require('node:readline');
const util = require('node:util');
const vm = require('node:vm');

// The code may declare globals of these names.
const { Error, JSON, Promise, Symbol, process, setImmediate } = globalThis;

const CHANNEL = 3;

// With this limit, a reply stays within what the runner accepts.
const MAX_TEXT_CHARACTERS = 500_000;

const INTERRUPTED = { error: 'Interrupted' };

// The inspector deals in handles. This is where scripts reach the driver, and handles are turned into values.
const hatch = (globalThis[Symbol.for('repl')] = {});
const HATCH = 'globalThis[Symbol.for("repl")]';

const session = new inspector.Session();
let hatchHandle;
let count = 0;
let lastFolder;
let interrupt = () => {};

function valueOf({ objectId, unserializableValue, value }) {
  session.post('Runtime.callFunctionOn', {
    objectId: hatchHandle,
    functionDeclaration: 'function (value) { this.value = value; }',
    arguments: [{ objectId, unserializableValue, value }],
  });
  return hatch.value;
}

function show(value) {
  const text = util.inspect(value, { depth: 4, maxStringLength: null });
  const half = MAX_TEXT_CHARACTERS / 2;
  const fitting =
    text.length > MAX_TEXT_CHARACTERS
      ? `${text.slice(0, half)}\n[${text.length} characters in all]\n${text.slice(-half)}`
      : text;
  return util.toUSVString(fitting);
}

// The stack ends at the code's outermost frame, since all below that are the driver's.
function describe(error) {
  if (!(error instanceof Error)) return `Uncaught ${show(error)}`;
  const lines = show(error).split('\n');
  const isFrame = (line) => /^ {4}at /.test(line);
  const outermost = lines.findLastIndex((line) => isFrame(line) && /\bcell-\d+:/.test(line));
  const driver = lines.findIndex((line) => isFrame(line) && /node:inspector|repl\.cjs/.test(line));
  const end = outermost >= 0 ? outermost + 1 : driver >= 0 ? driver : lines.length;
  const opening = lines.some((line, at) => at >= end && isFrame(line) && line.endsWith(' {')) ? ' {' : '';
  return lines
    .map((line, at) => (at === end - 1 ? line + opening : line))
    .filter((line, at) => at < end || !isFrame(line))
    .join('\n');
}

async function replyTo({ result, exceptionDetails }) {
  if (exceptionDetails) {
    const { exception, lineNumber, columnNumber } = exceptionDetails;
    const text = describe(valueOf(exception)).replace(
      'import statement outside a module',
      'an import statement here: use require() or await import()',
    );
    const lacksPlace = exception.className === 'SyntaxError' && !text.includes('\n    at ');
    return { error: lacksPlace ? `${text}\n    at cell-${count}:${lineNumber + 1}:${columnNumber + 1}` : text };
  }
  let value = valueOf(result);
  if (util.types.isPromise(value)) value = await value;
  return value === undefined ? {} : { value: show(value) };
}

function parses(code) {
  try {
    new vm.Script(`async () => {${code}\n}`);
    return true;
  } catch {
    return false;
  }
}

// The inspector's code cannot call `import()`, so it calls `$import()`. The parser tells which are calls: a stray
// character is harmless in a string or a comment, and a method's name cannot be an expression.
function withImportsRenamed(code) {
  return code.replace(/(?<![\w$]|\?\.)import(?=\s*\()/g, (word, at) => {
    const parsesWith = (other) => parses(code.slice(0, at) + other + code.slice(at + word.length));
    return parsesWith('(0)') && !parsesWith('@') ? '$import' : word;
  });
}

function moveTo(folder) {
  process.chdir((lastFolder = folder));
  const file = path.join(folder, 'repl.cjs');
  const importer = new Module(file);
  importer._compile('module.exports = (name, options) => import(name, options);', file);
  Object.assign(globalThis, { require: Module.createRequire(file), $import: importer.exports });
}

function run(code, folder) {
  if (folder !== lastFolder) moveTo(folder);
  const isObject = /^\s*\{.*\}\s*$/s.test(code) && parses(`(${code})`);
  const expression = `${withImportsRenamed(isObject ? `(${code})` : code)}\n//# sourceURL=cell-${++count}`;
  return new Promise((resolve, reject) => {
    interrupt = () => resolve(INTERRUPTED);
    hatch.evaluate = () =>
      session.post('Runtime.evaluate', { expression, replMode: true, objectGroup: 'cell' }, (error, outcome) =>
        error ? reject(error) : replyTo(outcome).then(resolve, reject),
      );
    try {
      // Only this can stop code that never yields.
      vm.runInThisContext(`${HATCH}.evaluate()`, { breakOnSigint: true, filename: __filename });
    } catch (error) {
      if (error.code !== 'ERR_SCRIPT_EXECUTION_INTERRUPTED') throw error;
      interrupt();
    }
  });
}

async function serve() {
  // So that all output is in the pipe before the reply is sent.
  for (const stream of [process.stdout, process.stderr]) stream._handle?.setBlocking?.(true);
  process.on('SIGINT', () => interrupt());
  process.on('uncaughtException', (error) => process.stderr.write(`${describe(error)}\n`));
  session.connect();
  session.post('Runtime.evaluate', { expression: HATCH }, (_, { result }) => (hatchHandle = result.objectId));

  const channel = new net.Socket({ fd: CHANNEL });
  for await (const line of readline.createInterface({ input: channel })) {
    const { code, folder } = JSON.parse(line);
    let reply;
    try {
      reply = await run(code, folder);
    } catch (error) {
      reply = { error: describe(error) };
    }
    session.post('Runtime.releaseObjectGroup', { objectGroup: 'cell' });
    channel.write(`${JSON.stringify(reply)}\n`);
  }
  process.exit();
}

serve();
