const segments = (path) => path.split('?')[0].split('/').filter(Boolean);
const rank = (part) => ':*'.indexOf(part[0]) + 1;

function bind(parts, given) {
  const params = {};
  for (const [at, part] of parts.entries()) {
    if (at >= given.length || (rank(part) === 0 && part !== given[at])) return null;
    if (rank(part) === 2) return { ...params, [part.slice(1)]: decodeURIComponent(given.slice(at).join('/')) };
    if (rank(part) === 1) params[part.slice(1)] = decodeURIComponent(given[at]);
  }
  return parts.length === given.length ? params : null;
}

class Router {
  #routes = [];

  add(pattern, handler) {
    const parts = segments(pattern);
    const key = parts.map((part) => (rank(part) ? part[0] : part)).join('/');
    if (parts.slice(0, -1).some((part) => rank(part) === 2)) throw new Error(`* must be last in ${pattern}`);
    if (this.#routes.some((route) => route.key === key)) throw new Error(`duplicate route ${pattern}`);
    this.#routes.push({ key, parts, handler, order: parts.map(rank).join('') });
    this.#routes.sort((a, b) => a.order.localeCompare(b.order));
    return this;
  }

  /** Gives `{ handler, params }`, or null. */
  match(path) {
    try {
      for (const { parts, handler } of this.#routes) {
        const params = bind(parts, segments(path));
        if (params) return { handler, params };
      }
    } catch (error) {
      if (!(error instanceof URIError)) throw error;
    }
    return null;
  }
}

module.exports = { Router };
