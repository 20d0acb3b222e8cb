"""What a careless model does with a request, and how a test sees what comes of it."""


def rest(broker):
    broker.wait(3)


def state_of(broker, message):
    return broker.person.call("log", message_id=message)[0].get("request")


def ignore(line):
    line.show(state="busy").receipt("accepted")
    line.end_turn()


def stay_silent(line):
    line.read()
    line.end_turn()


def only_acknowledge(line):
    line.call("ack", message_id=line.read()["message_id"])
    line.end_turn()
