fitmesh_module(_text bindings.cpp)
