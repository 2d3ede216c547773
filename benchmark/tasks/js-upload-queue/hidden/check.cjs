const assert = require('node:assert/strict');
const load = (name) => require(`${process.cwd()}/${name}`);
const { Queue } = load('queue.cjs');

// A promise that never settles lets the process end quietly.
process.exitCode = 1;
(async () => {
  const queue = new Queue(2);
  await queue.idle();
  const started = [];
  let running = 0;
  let most = 0;
  const slow = (name, ms, fails) => async () => {
    started.push(name);
    most = Math.max(most, ++running);
    await new Promise((resolve) => setTimeout(resolve, ms));
    running--;
    if (fails) throw new Error(name);
    return name;
  };
  const throws = () => {
    throw new Error('at once');
  };
  const jobs = [slow('a', 1, true), slow('b', 1, true), throws, () => 'plain', slow('c', 40), slow('d', 1)];
  const results = Promise.allSettled(jobs.map((job) => queue.add(job)));
  await Promise.all([queue.idle(), queue.idle()]);
  assert.deepEqual([running, most, started.join('')], [0, 2, 'abcd']);
  assert.deepEqual((await results).map((result) => result.value ?? `!${result.reason.message}`), ['!a', '!b', '!at once', 'plain', 'c', 'd']);
  process.exitCode = 0;
})();
