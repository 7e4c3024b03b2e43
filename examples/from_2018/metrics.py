def accuracy(outputs, labels):
    return outputs.max(1)[1].eq(labels).float().mean()
