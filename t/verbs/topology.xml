<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc2.dtd">
<topology version="2.0">
  <object type="Machine" os_index="0" cpuset="0x1" complete_cpuset="0x1" allowed_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1" allowed_nodeset="0x1">
    <info name="Description" value="The test driver's GPU 0 shares a switch with rxe3 and rxe4, and GPU 1 with rxe1."/>
    <object type="NUMANode" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1"/>
    <object type="PU" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1"/>
    <object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[00-1d]">
      <object type="Bridge" bridge_type="1-1" depth="1" bridge_pci="0000:[18-1a]" pci_busid="0000:00:01.0" pci_type="0604 [0000:0000] [0000:0000] 00">
        <object type="PCIDev" pci_busid="0000:18:00.0" pci_type="0207 [0000:0000] [0000:0000] 00">
          <object type="OSDev" name="rxe3" osdev_type="3"/>
        </object>
        <object type="PCIDev" pci_busid="0000:19:00.0" pci_type="0207 [0000:0000] [0000:0000] 00">
          <object type="OSDev" name="rxe4" osdev_type="3"/>
        </object>
        <object type="PCIDev" pci_busid="0000:1a:00.0" pci_type="0302 [0000:0000] [0000:0000] 00"/>
      </object>
      <object type="Bridge" bridge_type="1-1" depth="1" bridge_pci="0000:[1b-1d]" pci_busid="0000:00:02.0" pci_type="0604 [0000:0000] [0000:0000] 00">
        <object type="PCIDev" pci_busid="0000:1b:00.0" pci_type="0302 [0000:0000] [0000:0000] 00"/>
        <object type="PCIDev" pci_busid="0000:1c:00.0" pci_type="0207 [0000:0000] [0000:0000] 00">
          <object type="OSDev" name="rxe1" osdev_type="3"/>
        </object>
      </object>
    </object>
  </object>
</topology>
