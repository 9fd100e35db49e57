"""usage: halves.py converts|all GRAPH.xml

Prints the graph with roundings to f16, which the CPU's plug-in would otherwise never make: where
the graph converts to f16, or else also around each op that computes, as on a GPU or an NPU. What
happens inside an op, or inside an RMS norm, stays in f32, as their accumulators do.
"""

import sys
from collections import defaultdict
from xml.etree import ElementTree

COMPUTES = {"MatMul", "Add", "Subtract", "Multiply", "Divide", "Power", "Sqrt", "Exp", "Log"}
COMPUTES |= {"Sigmoid", "Swish", "Gelu", "Tanh", "SoftPlus", "Softmax", "SoftMax", "CumSum"}
COMPUTES |= {"ReduceSum", "ReduceMean", "ScaledDotProductAttention", "GroupConvolution"}
RMS_NORM = ["Power", "ReduceMean", "Add", "Sqrt", "Power"]


class Graph:
    def __init__(self, path):
        self.root = ElementTree.parse(path).getroot()
        self.layers, self.edges = self.root.find("layers"), self.root.find("edges")
        self.by_id = {layer.get("id"): layer for layer in self.layers}
        self.inputs, self.uses = defaultdict(list), defaultdict(list)
        for edge in self.edges:
            self.inputs[edge.get("to-layer")].append(edge)
            self.uses[edge.get("from-layer")].append(edge)

    def kind(self, id):
        return self.by_id[id].get("type")

    def add(self, kind, *sources, **data):
        id = str(len(self.layers))
        layer = ElementTree.SubElement(
            self.layers, "layer", id=id, name=f"half{id}", type=kind, version="opset13"
        )
        ElementTree.SubElement(layer, "data", {key: str(value) for key, value in data.items()})
        inputs = ElementTree.SubElement(layer, "input")
        for port, source in enumerate(map(dict, sources)):
            ElementTree.SubElement(inputs, "port", id=str(port))
            ElementTree.SubElement(
                self.edges, "edge", source | {"to-layer": id, "to-port": str(port)}
            )
        outputs = ElementTree.SubElement(layer, "output")
        ElementTree.SubElement(outputs, "port", id=str(len(sources)), precision="FP32")
        return {"from-layer": id, "from-port": str(len(sources))}

    def scale(self, x, factor):
        """A clamp stands for a constant, for which the graph's tensor has no room."""
        factors = self.add("Clamp", x, min=factor, max=factor)
        return self.add("Multiply", x, factors, auto_broadcast="numpy")

    def round(self, edges, overflow=True):
        """What those edges carry, which is one value."""
        x = {key: edges[0].get(key) for key in ("from-layer", "from-port")}
        large = self.add("Clamp", self.scale(self.add("Abs", x), 2.0**13), min=0.75, max=3e38)
        x = self.add("Add", x, large, auto_broadcast="numpy")
        x = self.add("Subtract", x, large, auto_broadcast="numpy")
        if overflow:
            x = self.scale(self.scale(x, 2.0**112), 2.0**-112)
        for edge in edges:
            edge.attrib |= x

    def values(self):
        """The type of each layer's first output, and the layers that follow from no input."""
        types, constants = {}, set()
        for id, layer in self.by_id.items():
            data = {} if layer.find("data") is None else layer.find("data").attrib
            sources = [edge.get("from-layer") for edge in self.inputs[id]]
            types[id] = data.get("element_type") or data.get("destination_type")
            types[id] = types[id] or data.get("output_type")
            if not types[id]:
                leading = {"Select": 1, "OneHot": 2}.get(self.kind(id), 0)
                edge = self.inputs[id][leading]
                is_index = self.kind(sources[leading]) == "TopK" and edge.get("from-port") != "2"
                types[id] = "i32" if is_index else types[sources[leading]]
            if self.kind(id) != "Parameter" and constants.issuperset(sources):
                constants.add(id)
        return types, constants

    def inside_norms(self):
        inside = set()
        for id in self.by_id:
            chain = [id]
            while len(chain) < len(RMS_NORM) and len(self.uses[chain[-1]]) == 1:
                chain.append(self.uses[chain[-1]][0].get("to-layer"))
            if [*map(self.kind, chain)] == RMS_NORM:
                inside.update(chain)
        return inside


def main(scope, path):
    graph = Graph(path)
    types, constants = graph.values()
    computing = [id for id in graph.by_id if id not in constants and graph.uses[id]]
    for id in computing:
        if graph.kind(id) == "Convert" and types[id] == "f16":
            graph.round(graph.inputs[id], overflow=False)
    inside = graph.inside_norms()
    for id in computing if scope == "all" else ():
        if types[id] != "f32" or id in inside or graph.kind(id) not in COMPUTES | {"Parameter"}:
            continue
        graph.round(graph.uses[id])
        for edge in graph.inputs[id] if graph.kind(id) != "MatMul" else ():
            if edge.get("from-layer") in constants and types[edge.get("from-layer")] == "f32":
                graph.round([edge])
    sys.stdout.write(ElementTree.tostring(graph.root, encoding="unicode"))


if __name__ == "__main__":
    main(*sys.argv[1:])
