const assert = require('node:assert/strict');
const load = (name) => require(`${process.cwd()}/${name}`);
const { Router } = load('router.cjs');

const patterns = ['/', '/*rest', '/:kind/new/edit', '/users/:id', '/users/:user/:tab', '/users/me', '/users/me/settings/mail', '/files/*path'];
for (const order of [patterns, [...patterns].reverse()]) {
  const router = new Router();
  for (const pattern of order) router.add(pattern, () => pattern);
  const check = (path, pattern, params) => {
    const found = router.match(path);
    assert.deepEqual([found.handler(), { ...found.params }], [pattern, params]);
  };
  check('/?a=b/c', '/', {});
  check('//users/me/', '/users/me', {});
  check('/users/a%2Fb%20c', '/users/:id', { id: 'a/b c' });
  check('/users/me/settings', '/users/:user/:tab', { user: 'me', tab: 'settings' });
  check('/users/new/edit', '/users/:user/:tab', { user: 'new', tab: 'edit' });
  check('/files/new/edit', '/files/*path', { path: 'new/edit' });
  check('/files', '/*rest', { rest: 'files' });
  check('/users/:id', '/users/:id', { id: ':id' });
  assert.equal(router.match('/users/%E0%A4%A'), null);
  assert.throws(() => router.add('/users/:name', () => {}));
  assert.throws(() => router.add('/a/*b/c', () => {}));
}
