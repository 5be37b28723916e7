# Builds a bitstream with this bundle's core for a Zynq board, with Vivado 2020.2 or later:
#
#   vivado -mode batch -source vivado.tcl -tclargs pynq-z2|ultra96|kv260 [MHZ]
#
# UNTRIED: this script has never run in Vivado, and nothing that it builds has run on a board.
# Its syntax and the core's pin names are tested against stand-ins for Vivado's commands.

@CORE@

# Before Vivado 2022.1, the KV260's files have the second name.
set boards {
    pynq-z2 {family zynq  files *:pynq-z2:*}
    ultra96 {family mpsoc files *:ultra96v2:*}
    kv260   {family mpsoc files {*:kv260_som:* *:kv260:*}}
}

# The memory ports keep their full width, which is what the boards' Linux images set up. SmartConnect converts.
# Each of the core's masters gets one, whose number stands for <n>.
# The Ultra96's preset overrides the clock's divisors, and PYNQ takes any divisors for those of the IOPLL.
set families {
    zynq {
        ip processing_system7
        preset {make_external "FIXED_IO, DDR" apply_board_preset 1 Master Disable Slave Disable}
        settings {CONFIG.PCW_USE_M_AXI_GP0 1 CONFIG.PCW_USE_FABRIC_INTERRUPT 1 CONFIG.PCW_IRQ_F2P_INTR 1}
        port_settings {CONFIG.PCW_USE_S_AXI_HP<n> 1 CONFIG.PCW_S_AXI_HP<n>_DATA_WIDTH 64}
        frequency CONFIG.PCW_FPGA0_PERIPHERAL_FREQMHZ  reached CONFIG.PCW_ACT_FPGA0_PERIPHERAL_FREQMHZ
        clock FCLK_CLK0  reset FCLK_RESET0_N  interrupt IRQ_F2P
        master M_AXI_GP0  master_clock M_AXI_GP0_ACLK
        slave S_AXI_HP<n>  slave_clock S_AXI_HP<n>_ACLK
        memory S_AXI_HP<n>/HP<n>_DDR_LOWOCM  registers 0x43C00000  controller 0x41800000
    }
    mpsoc {
        ip zynq_ultra_ps_e
        preset {apply_board_preset 1}
        settings {
            CONFIG.PSU__USE__M_AXI_GP0 1 CONFIG.PSU__USE__M_AXI_GP1 0 CONFIG.PSU__USE__M_AXI_GP2 0
            CONFIG.PSU__USE__IRQ0 1 CONFIG.PSU__OVERRIDE__BASIC_CLOCK 0
            CONFIG.PSU__CRL_APB__PL0_REF_CTRL__SRCSEL IOPLL
        }
        port_settings {CONFIG.PSU__USE__S_AXI_GP<n+2> 1 CONFIG.PSU__SAXIGP<n+2>__DATA_WIDTH 128}
        frequency CONFIG.PSU__CRL_APB__PL0_REF_CTRL__FREQMHZ  reached CONFIG.PSU__CRL_APB__PL0_REF_CTRL__ACT_FREQMHZ
        clock pl_clk0  reset pl_resetn0  interrupt pl_ps_irq0
        master M_AXI_HPM0_FPD  master_clock maxihpm0_fpd_aclk
        slave S_AXI_HP<n>_FPD  slave_clock saxihp<n>_fpd_aclk
        memory SAXIGP<n+2>/HP<n>_DDR_LOW  registers 0xA0000000  controller 0xA0010000
    }
}

proc add_cell {name ip {settings {}}} {
    set versions [lsort -dictionary [get_ipdefs -quiet $ip:*]]
    if {![llength $versions]} {
        error "Vivado's catalog has no $ip. Keep vivado.tcl beside the bundle's ip folder, and install Zynq support"
    }
    create_bd_cell -type ip -vlnv [lindex $versions end] $name
    if {[llength $settings]} {set_property -dict $settings [get_bd_cells $name]}
}

proc connect {source args} {
    foreach sink $args {connect_bd_net [get_bd_pins $source] [get_bd_pins $sink]}
}

proc connect_bus {master slave} {
    connect_bd_intf_net [get_bd_intf_pins $master] [get_bd_intf_pins $slave]
}

proc map_segment {space segment args} {
    assign_bd_address -target_address_space [get_bd_addr_spaces $space] {*}$args [get_bd_addr_segs $segment]
}

proc of_port {text n} {
    string map [list <n> $n <n+2> [expr {$n + 2}]] $text
}

lassign $argv board megahertz
if {[llength $argv] > 2 || ![dict exists $boards $board]} {
    error "give a board, and a clock if you wish: -tclargs [join [dict keys $boards] |] \[MHZ\], not '[join $argv]'"
}
if {$megahertz eq ""} {set megahertz 100}
if {![regexp {^[1-9][0-9]*(\.[0-9]+)?$} $megahertz]} {
    error "the clock must be a number of MHz, such as 100, not '$megahertz'"
}
if {$core(address_bits) < 32} {
    error "the core's $core(address_bits) address bits do not span the memory; build it with maxi_addrwidth 32"
}
set board_parts {}
foreach pattern [dict get $boards $board files] {
    if {![llength $board_parts]} {set board_parts [get_board_parts -quiet -latest_file_version $pattern]}
}
set board_part [lindex $board_parts end]
if {$board_part eq ""} {
    error "Vivado has no board files for $board; install them from Tools > Vivado Store, or from the board's maker"
}
array set ps [dict get $families [dict get $boards $board family]]

# The project

set bundle [file dirname [file normalize [info script]]]
set output [file normalize $core(name)_$board]
set project [file join $output project]
create_project -force -part [get_property PART_NAME $board_part] system $project
set_property board_part $board_part [current_project]
set_property ip_repo_paths [list [file join $bundle ip]] [current_project]
update_ip_catalog

# The block design

create_bd_design system
add_cell ps xilinx.com:ip:$ps(ip)
apply_bd_automation -rule xilinx.com:bd_rule:$ps(ip) -config $ps(preset) [get_bd_cells ps]
set_property -dict $ps(settings) [get_bd_cells ps]
set_property $ps(frequency) $megahertz [get_bd_cells ps]
set reached [get_property $ps(reached) [get_bd_cells ps]]
puts "The clock has $reached MHz, for the $megahertz that were asked for."
add_cell accelerator user.org:user:$core(name)
add_cell resets xilinx.com:ip:proc_sys_reset
set has_interrupt [expr {$core(interrupt) ne ""}]
add_cell control xilinx.com:ip:smartconnect [list CONFIG.NUM_SI 1 CONFIG.NUM_MI [expr {1 + $has_interrupt}]]

connect ps/$ps(clock) ps/$ps(master_clock) resets/slowest_sync_clk control/aclk
connect ps/$ps(clock) accelerator/$core(clock)
connect ps/$ps(reset) resets/ext_reset_in
connect resets/interconnect_aresetn control/aresetn
connect resets/[dict get {low peripheral_aresetn high peripheral_reset} $core(reset_polarity)] accelerator/$core(reset)

connect_bus ps/$ps(master) control/S00_AXI
connect_bus control/M00_AXI accelerator/saxi
map_segment ps/Data accelerator/saxi/saxi_reg -offset $ps(registers) -range 64K

foreach master $core(masters) {
    set n [lsearch -exact $core(masters) $master]
    set_property -dict [of_port $ps(port_settings) $n] [get_bd_cells ps]
    add_cell memory$n xilinx.com:ip:smartconnect {CONFIG.NUM_SI 1 CONFIG.NUM_MI 1}
    connect ps/$ps(clock) ps/[of_port $ps(slave_clock) $n] memory$n/aclk
    connect resets/interconnect_aresetn memory$n/aresetn
    connect_bus accelerator/$master memory$n/S00_AXI
    connect_bus memory$n/M00_AXI ps/[of_port $ps(slave) $n]
    map_segment accelerator/$master ps/[of_port $ps(memory) $n]
}

if {$has_interrupt} {
    # PYNQ serves only the interrupts that pass through an AXI interrupt controller.
    add_cell interrupts xilinx.com:ip:axi_intc {CONFIG.C_IRQ_CONNECTION 1}
    connect ps/$ps(clock) interrupts/s_axi_aclk
    connect resets/peripheral_aresetn interrupts/s_axi_aresetn
    connect accelerator/$core(interrupt) interrupts/intr
    connect interrupts/irq ps/$ps(interrupt)
    connect_bus control/M01_AXI interrupts/s_axi
    map_segment ps/Data interrupts/S_AXI/Reg -offset $ps(controller) -range 64K
}
validate_bd_design
save_bd_design

# The bitstream

generate_target all [get_files system.bd]
make_wrapper -top -import -files [get_files system.bd]
set_property top system_wrapper [current_fileset]
launch_runs impl_1 -to_step write_bitstream -jobs 4
wait_on_run impl_1
if {[get_property PROGRESS [get_runs impl_1]] ne "100%"} {
    error "Vivado did not finish the bitstream; the logs are in [file join $project system.runs]"
}
set slack [get_property STATS.WNS [get_runs impl_1]]
if {$slack < 0} {
    error "the design misses $reached MHz, with a slack of $slack ns; give a slower clock: -tclargs $board MHZ"
}

# PYNQ finds the description by the bitstream's name.
set result [file join $output $core(name)]
file copy -force [file join $project system.runs impl_1 system_wrapper.bit] $result.bit
file copy -force [file join $project system.gen sources_1 bd system hw_handoff system.hwh] $result.hwh
puts "Wrote $result.bit and $result.hwh, for $reached MHz. The registers are at $ps(registers)."
