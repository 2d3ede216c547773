const segments = (path) => path.split('?')[0].split('/').filter(Boolean);

class Router {
  #routes = new Map();

  add(pattern, handler) {
    const key = segments(pattern).join('/');
    if (this.#routes.has(key)) throw new Error(`duplicate route ${pattern}`);
    this.#routes.set(key, handler);
    return this;
  }

  /** Gives `{ handler, params }`, or null. */
  match(path) {
    const handler = this.#routes.get(segments(path).join('/'));
    return handler ? { handler, params: {} } : null;
  }
}

module.exports = { Router };
