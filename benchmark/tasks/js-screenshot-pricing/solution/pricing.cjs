const PLANS = [
  { name: 'Solo', price: 7, seats: 1, action: 'Start free' },
  { name: 'Studio', price: 38, seats: 12, action: 'Try 21 days' },
  { name: 'Agency', price: 145, seats: 60, action: 'Talk to us', badge: 'Best value' },
];

function card({ name, price, seats, action, badge }) {
  return [
    `<section class="${badge ? 'plan highlighted' : 'plan'}">`,
    badge ? `<span class="badge">${badge}</span>` : '',
    `<h2>${name}</h2><p class="price">$${price} / month</p>`,
    `<p class="seats">${seats} ${seats === 1 ? 'seat' : 'seats'}</p><button>${action}</button>`,
    '</section>',
  ].join('');
}

const render = () => `<h1>Choose a plan</h1>${PLANS.map(card).join('')}`;

module.exports = { render };
