const PLANS = [
  { name: 'Team', price: 29, seats: 10, badge: 'Popular' },
  { name: 'Solo', price: 9, seats: 1 },
];

function card({ name, price, seats, badge }) {
  return [
    `<section class="${badge ? 'plan highlighted' : 'plan'}">`,
    badge ? `<span class="badge">${badge}</span>` : '',
    `<h2>${name}</h2><p class="price">$${price} / month</p>`,
    `<p class="seats">${seats} seats</p><button>Buy</button>`,
    '</section>',
  ].join('');
}

const render = () => `<h1>Pricing</h1>${PLANS.map(card).join('')}`;

module.exports = { render };
