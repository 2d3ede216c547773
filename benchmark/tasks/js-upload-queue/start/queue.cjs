/** Runs jobs in the order they were added, at most `limit` at a time. */
class Queue {
  constructor(limit) {
    this.limit = limit;
    this.running = 0;
    this.waiting = [];
    this.onIdle = null;
  }

  /** Settles as the job does. A job may return a value or a promise, or throw. */
  add(job) {
    return new Promise((resolve, reject) => {
      this.waiting.push({ job, resolve, reject });
      this.advance();
    });
  }

  /** Resolves, for every caller, as soon as nothing runs or waits. */
  idle() {
    return new Promise((resolve) => {
      this.onIdle = resolve;
    });
  }

  advance() {
    if (this.running >= this.limit) return;
    const next = this.waiting.pop();
    if (!next) return this.onIdle?.();
    this.running++;
    next.job().then((value) => {
      this.running--;
      next.resolve(value);
      this.advance();
    }, next.reject);
  }
}

module.exports = { Queue };
