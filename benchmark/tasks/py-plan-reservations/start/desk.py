class Refused(Exception):
    pass


class Desk:
    def __init__(self):
        self.loans = {}

    def lend(self, tool, member):
        if tool in self.loans:
            raise Refused(f"{tool} is on loan")
        self.loans[tool] = member

    def take_back(self, tool):
        if tool not in self.loans:
            raise Refused(f"{tool} is not on loan")
        del self.loans[tool]
