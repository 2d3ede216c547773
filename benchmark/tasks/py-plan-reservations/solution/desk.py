class Refused(Exception):
    pass


class Desk:
    def __init__(self):
        self.loans = {}
        self.queues = {}
        self.notices = []

    def lend(self, tool, member):
        if tool in self.loans:
            raise Refused(f"{tool} is on loan")
        if queue := self.queues.get(tool):
            if queue[0] != member:
                raise Refused(f"{tool} is held for someone else")
            queue.pop(0)
        self.loans[tool] = member

    def take_back(self, tool):
        if tool not in self.loans:
            raise Refused(f"{tool} is not on loan")
        del self.loans[tool]
        self._notify(tool)

    def reserve(self, tool, member):
        queue = self.queues.setdefault(tool, [])
        if not (queue or tool in self.loans) or member in queue or self.loans.get(tool) == member:
            raise Refused(f"{member} cannot reserve {tool}")
        queue.append(member)
        return len(queue)

    def cancel(self, tool, member):
        queue = self.queues.get(tool, [])
        if member not in queue:
            raise Refused(f"{member} has not reserved {tool}")
        was_held = queue[0] == member and tool not in self.loans
        queue.remove(member)
        if was_held:
            self._notify(tool)

    def _notify(self, tool):
        if queue := self.queues.get(tool):
            self.notices.append((queue[0], tool))
