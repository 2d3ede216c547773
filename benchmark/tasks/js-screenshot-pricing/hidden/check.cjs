const assert = require('node:assert/strict');
const load = (name) => require(`${process.cwd()}/${name}`);
const page = load('pricing.cjs').render();

const words = (html) => html.split(/<[^>]*>/).map((text) => text.trim()).filter(Boolean).join('|');
const [heading, ...cards] = page.split(/(?=<section)/);
assert.equal(words(heading), 'Choose a plan');
assert.deepEqual(cards.map(words), [
  'Solo|$7 / month|1 seat|Start free',
  'Studio|$38 / month|12 seats|Try 21 days',
  'Best value|Agency|$145 / month|60 seats|Talk to us',
]);
assert.deepEqual(cards.map((card) => card.includes('highlighted')), [false, false, true]);
