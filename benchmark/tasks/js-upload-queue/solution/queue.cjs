/** Runs jobs in the order they were added, at most `limit` at a time. */
class Queue {
  constructor(limit) {
    this.limit = limit;
    this.running = 0;
    this.waiting = [];
    this.onIdle = [];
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
      this.onIdle.push(resolve);
      this.advance();
    });
  }

  advance() {
    if (this.running >= this.limit) return;
    const next = this.waiting.shift();
    if (!next) {
      if (this.running === 0) this.onIdle.splice(0).forEach((resolve) => resolve());
      return;
    }
    this.running++;
    new Promise((resolve) => resolve(next.job())).then(next.resolve, next.reject).then(() => {
      this.running--;
      this.advance();
    });
  }
}

module.exports = { Queue };
